"""The commands and code in the README and the guides run as they are written, and links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from pedecure.cli.main import main
from tests.synthetic import read_tsv

ROOT = Path(__file__).parents[1]


def commands(page):
    text = (ROOT / page).read_text()
    return [
        shlex.split(line, comments=True)
        for line in re.findall(r"^    (?:\.venv/bin/)?pedecure (.*)", text, re.M)
    ]


def test_the_tutorial_the_readme_and_the_python_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in commands("docs/tutorial.md"):
        assert main(arguments) == 0
    applied = read_tsv("scored/desc-women_associations.tsv").iloc[0]
    assert applied["sample"] == "applied" and applied["p"] < 1e-3

    Path("readme").mkdir()
    Path("readme/study").symlink_to(tmp_path / "demo/sourcedata/demo")
    monkeypatch.chdir("readme")
    (arguments,) = commands("README.md")
    assert main(arguments) == 0
    assert Path("out/desc-diagnosis_report.html").exists()

    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)), names)
    expected = read_tsv("out/phenotype/desc-diagnosis_scores.tsv").filter(regex="PC._insample")[:2]
    assert names["scores"] == pytest.approx(expected.to_numpy(), abs=1e-8)
    assert names["results"].p == 0.01 and names["finished"].p < 0.01
    assert names["search"].best_score_ > 0.7


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
