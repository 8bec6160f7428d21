"""A pybids layout or index selects what the walk selects."""

import json
import subprocess
import sys

import pytest
from bids.layout import BIDSLayout, BIDSLayoutIndexer, Query

import pedecure
from pedecure.dataset.selection import select_scans
from pedecure.errors import DataError, UsageError
from pedecure.scan import Exclusion, RowId
from pedecure.settings import Settings
from tests.synthetic import read_tsv

# pybids never closes its database.
pytestmark = pytest.mark.filterwarnings("ignore:.*sqlite3.Connection", "ignore:unclosed database")
QUICK = {"outcome": "group", "n_permutations": 0, "n_bootstraps": 0, "no_report": True}


def dataset(root, *people):
    for who in people:
        (root / who).mkdir(parents=True)
        for stat in ("effect", "t"):  # an entity that pybids drops
            (root / who / f"{who}_contrast-a_stat-{stat}_statmap.nii").touch()
    description = {"Name": "x", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    (root / "dataset_description.json").write_text(json.dumps(description | {"GeneratedBy": [{"Name": "x"}]}))
    return root


def select(root, **options):
    return select_scans(Settings(root, root / "out", select=("stat=effect",), **options))


def test_an_index_is_made_then_reused_and_newcomers_are_listed(tmp_path):
    root, index = dataset(tmp_path / "data", "sub-01", "sub-02"), tmp_path / "index"
    walked = select(root)
    assert select(root, bids_database_dir=index) == walked
    dataset(root, "sub-03")
    again = select(root, bids_database_dir=index)
    assert again.scans == walked.scans
    assert again.excluded == {RowId("sub-03"): Exclusion("not in the pybids index")}


def test_an_index_of_another_dataset_or_a_damaged_one_is_refused(tmp_path):
    index = tmp_path / "index"
    select(dataset(tmp_path / "a", "sub-01"), bids_database_dir=index)
    with pytest.raises(UsageError, match="is an index of"):
        select(dataset(tmp_path / "b", "sub-01"), bids_database_dir=index)
    next(index.glob("*.sqlite")).write_text("not a database" * 20)
    with pytest.raises(DataError, match="empty folder"):
        select(tmp_path / "a", bids_database_dir=index)


def test_a_layout_gives_the_scores_of_its_folder_without_those_it_ignores(study, tmp_path):
    def scores(source, name, **options):
        folder = pedecure.run(source, tmp_path / name, select={"desc": Query.NONE}, **QUICK, **options)
        return read_tsv(folder / "phenotype/desc-group_scores.tsv")

    walked = scores(study.dataset, "walk")
    assert scores(BIDSLayout(study.dataset, validate=False), "layout").equals(walked)
    first = walked["participant_id"][0]
    narrowed = BIDSLayout(study.dataset, validate=False, indexer=BIDSLayoutIndexer(ignore=[first]))
    assert scores(narrowed, "narrowed")["participant_id"].tolist() == walked["participant_id"][1:].tolist()


def test_pybids_is_imported_only_when_used():
    code = "import sys, pedecure.workflow.run; sys.exit('bids' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
