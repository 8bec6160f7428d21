import pytest

from pedecure.dataset.phenotypes import load_phenotypes
from pedecure.errors import DataError
from pedecure.scan import RowId
from pedecure.settings import Settings


@pytest.fixture
def sample(shared):
    def sample(dataset, *outcome, **options):
        folder = shared / "layouts" / "participants" / dataset
        rows = [RowId(name) for name in (folder / "subject_dirs.txt").read_text().split()]
        return load_phenotypes(Settings(folder, folder, outcome=outcome, **options), rows).sample()

    return sample


def test_two_of_four_diagnoses_and_a_scanner_stored_as_a_float(sample):
    found = sample(
        "ds000030", "diagnosis", outcome_levels=("CONTROL", "SCHZ"), nuisance=("ScannerSerialNumber",)
    )
    assert list(found.outcome["diagnosis"].cat.categories) == ["CONTROL", "SCHZ"]
    assert list(found.nuisance["ScannerSerialNumber"].cat.categories) == ["35343", "35426"]


def test_ages_as_ranges(sample):
    assert sample("ds000221", "age (5-year bins)").coding["age (5-year bins)"].startswith("categories: 20-25")


def test_ids_without_their_zeros(sample):
    found = sample("ds001838", "age")
    assert (found.rows[0], found.outcome["age"][0], len(found.rows)) == (RowId("sub-01"), 22, 52)


def test_an_old_encoding_gives_the_same_values(sample):
    old, new = sample("ds002748-old", "MC–SDS"), sample("ds002748", "MC-SDS")
    assert old.outcome["MC–SDS"].tolist() == new.outcome["MC-SDS"].tolist()


def test_swapped_columns_show_in_the_coding(sample):
    coding = sample("ds003357", "age", "gender").coding
    assert coding["age"].startswith("categories: F") and coding["gender"].startswith("numeric")


def test_sentinels_and_rows_without_images(sample):
    with pytest.raises(DataError, match="--na-values -"):
        sample("ds004215", "EMPLOYMENT")
    found = sample("ds004215", "EMPLOYMENT", na_values=("-999", "-777"))
    assert found.outcome["EMPLOYMENT"].min() >= 0
    assert len(found.rows) + len(found.excluded) == 1090


def test_the_empty_room_is_left_out(sample):
    assert list(sample("ds000117", "age", "sex").excluded) == [RowId("sub-emptyroom")]
    assert sample("ds000248", "participant_id").rows == (RowId("sub-01"), RowId("sub-emptyroom"))


def test_capped_ages_in_a_stroke_study(shared):
    folder = shared / "data/soop/derivatives/lesions"
    rows = [RowId(path.name) for path in folder.glob("sub-*")]
    found = load_phenotypes(
        Settings(folder, folder, outcome=("nihss",), nuisance=("age", "sex")), rows
    ).sample()
    assert (len(found.rows), found.nuisance["age"].max()) == (944, 89)
