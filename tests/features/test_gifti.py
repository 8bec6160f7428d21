"""GIFTI files as other tools store them."""

import base64
import zlib

import numpy as np
import pytest

from pedecure.errors import DataError
from pedecure.features.surfaces.reader import read_surface

VALUES = np.array([1.5, -2, 0, 4.25], "<f4")
PACKED = base64.b64encode(zlib.compress(VALUES.tobytes())).decode()
RIGHT = (
    "<MetaData><MD><Name><![CDATA[AnatomicalStructurePrimary]]></Name>"
    "<Value><![CDATA[CortexRight]]></Value></MD></MetaData>"
)


def array(data=f"<Data>{PACKED}</Data>", **changes):
    about = {
        "Intent": "NIFTI_INTENT_SHAPE",
        "DataType": "NIFTI_TYPE_FLOAT32",
        "ArrayIndexingOrder": "RowMajorOrder",
        "Dimensionality": 1,
        "Dim0": len(VALUES),
        "Encoding": "GZipBase64Binary",
        "Endian": "LittleEndian",
    }
    attributes = " ".join(f'{name}="{value}"' for name, value in (about | changes).items())
    return f"<DataArray {attributes}>{data}</DataArray>"


def external(name):
    return array("<Data/>", Encoding="ExternalFileBinary", ExternalFileName=name, ExternalFileOffset=3)


def read(folder, body, name="hemi-L.shape.gii"):
    (folder / "values.dat").write_bytes(b"pad" + VALUES.tobytes())
    (folder / name).write_text(f'<?xml version="1.0"?><GIFTI Version="1.0">{body}</GIFTI>')
    return read_surface([folder / name])


STORED = {
    "cdata": array(f"<Data><![CDATA[{PACKED}]]></Data>"),
    "wrapped": array(f"<Data>\n  {PACKED[:8]}\n  {PACKED[8:]}\n</Data>"),
    "external": external("values.dat"),
    "big-endian": array(
        f"<Data>{base64.b64encode(VALUES.astype('>f4').tobytes()).decode()}</Data>",
        Encoding="Base64Binary",
        Endian="BigEndian",
    ),
}


@pytest.mark.parametrize("body", STORED.values(), ids=STORED)
def test_every_way_of_storing_gives_the_same_values(tmp_path, body):
    np.testing.assert_array_equal(read(tmp_path, body)[0], VALUES)


@pytest.mark.parametrize("body", [RIGHT + array(), array(f"{RIGHT}<Data>{PACKED}</Data>")])
def test_the_file_or_its_array_may_state_the_hemisphere(tmp_path, body):
    assert list(read(tmp_path, body, "map.shape.gii")[1].meshes) == ["CORTEX_RIGHT"]


REFUSED = {
    "no array": ("", "no GIFTI values"),
    "no data": (array(""), "no GIFTI values"),
    "two arrays": (array() * 2, "several arrays"),
    "too large": (array(Dim0=10**9), "10,000,000 at most"),
    "external file absent": (external("absent.dat"), "absent.dat"),
    "empty data": (array("<Data/>"), ""),
    "cut short": (array(f"<Data>{PACKED[:12]}</Data>"), ""),
    "wrong length": (array(Dim0=5), ""),
    "wrong dimensions": (array(Dimensionality=2), ""),
    "unknown type": (array(DataType="other"), ""),
    "not xml": ("<DataArray", ""),
}


@pytest.mark.parametrize(("body", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_bad_file_is_named(tmp_path, body, cause):
    with pytest.raises(DataError, match=f"hemi-L.shape.gii.*{cause}"):
        read(tmp_path, body)
