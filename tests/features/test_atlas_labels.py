"""Label files as each tool writes them."""

import pytest

from pedecure.errors import DataError
from pedecure.features.atlas_labels import names_in_order, region_names

FSL = "<atlas><header><type>{}</type></header><data>{}</data></atlas>"


def label_file(folder, text):
    (path := folder / ("labels.xml" if text.startswith("<") else "labels.txt")).write_text(text)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "index\tname\n2\tBack\n1\tFront\n",
        "My atlas\n\nROI Label,ROI Name,R\n1,Front,3\n2,Back,4\n",
        "1 Front 2001\n2 Back 2002\n\n",
        "1\tFront\t120\t18\t1\t0\n2\tBack\t120\t18\t2\t0\n",
        "# colours\n\n#No. Label Name: R G B A\n0   Unknown 0 0 0 0\n1   Front \t 1  2  3  0\n2   Back  1 2 "
        "3 0 # old\n",
        "0 ??? Unknown 0 0 0 0\n1 L.FR Front 25 100 40 255\n2 L.BA Back 25 100 40 255\n2 L.BA Rear 25 100 "
        "40 255\n",
        '# ITK-SnAP\n 0 0 0 0 0 0 0 "Clear Label"\n 1 255 0 0 1 1 1 "Front"\n 2 0 255 0 0.5 1 1 "Back"\n',
        "Front\n1 120 18 134 255\nBack\n2 120 18 135 255\n",
        "FRG\tFront\t1\nBAG\tBack\t2\n",
        '1,"Front"\r\n2,"Back"\r\n',
        "1.0e+00,Front\n2.0e+00,Back\n",
        "Front\nBack\n",
        "Background\nFront\nBack\n",
        FSL.format("Probabalistic", '<label index="0" x="1">Front</label><label index="1">Back</label>'),
        FSL.format("Label", '<label index="1">Front</label><label index="2">Back</label>'),
        FSL.format(
            "Label",
            "".join(
                f"<label><index>{i}</index><name>{n}</name></label>" for i, n in ((1, "Front"), (2, "Back"))
            ),
        ),
    ],
)
def test_the_usual_label_files(tmp_path, text):
    path = label_file(tmp_path, text)
    assert region_names([1, 2], path) == names_in_order(2, path, "rows") == ["Front", "Back"]


@pytest.mark.parametrize(
    ("text", "ids", "names"),
    [
        ("1 Front_L 2001\n2 Back_L 2002\n", [2002], ["Back_L"]),
        ("1 Frontal Pole\n2 Insular Cortex\n", [1, 2], ["Frontal Pole", "Insular Cortex"]),
        ("1 Frontal Pole\n2 Cingulate Gyrus, anterior\n", [2], ["Cingulate Gyrus, anterior"]),
        ("Frontal Pole\nCingulate Gyrus, anterior\n", [1, 2], ["Frontal Pole", "Cingulate Gyrus, anterior"]),
        ("Area 44\nArea 45\n", [1, 2], ["Area 44", "Area 45"]),
        ("Area 2\nArea 1\n", [1, 2], ["Area 2", "Area 1"]),
        ("1 Area 44\n2 Area 45\n", [1, 2], ["Area 44", "Area 45"]),
        ("1\tPole\n2\tPole\n", [1, 2], ["Pole_1", "Pole_2"]),
    ],
)
def test_names_keep_their_words(tmp_path, text, ids, names):
    assert region_names(ids, label_file(tmp_path, text)) == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Front\nMiddle\nBack\n", "3 names with no ids"),
        ("1 Front\n", "label 2"),
        ("1,\n2,\n", "lacks the regions"),
        ("<atlas>", "not an FSL"),
    ],
)
def test_names_are_never_guessed(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        region_names([1, 2], label_file(tmp_path, text))
