"""A phenotype that stands among the features of a table is left out, listed, and can be kept."""

import numpy as np
import pandas as pd
import pytest

import pedecure
from pedecure.errors import UsageError

QUICK = {"outcome": "dx", "nuisance": "place", "n_permutations": 0, "n_bootstraps": 0, "no_report": True}
BRAIN = ("v1", "v2", "v3", "v4", "v5", "v6")


@pytest.fixture
def train(tmp_path, caplog):
    caplog.set_level("INFO")
    rng = np.random.default_rng(0)
    ids = pd.Index([f"sub-{i:02d}" for i in range(48)], name="participant_id")
    people = pd.DataFrame({"rating": np.tile([1, 1, 2, 3], 12), "place": np.repeat(list("abc"), 16)}, ids)
    people["dx"] = np.where(people["rating"] > 1, "ill", "well")
    people.to_csv(tmp_path / "participants.tsv", sep="\t")
    table = pd.DataFrame(rng.normal(size=(48, 6)), ids, BRAIN)
    table = table.assign(
        Rating=people["rating"], code=np.repeat([7, 3, 5], 16), mmse=rng.integers(20, 31, 48)
    )

    def train(per_participant=False, **options):
        if per_participant:
            for who in ids:
                table.loc[[who]].to_csv(tmp_path / f"{who}_stats.tsv", sep="\t", index=False)
        else:
            table.to_csv(path := tmp_path / "features.csv")
            options["table"] = path
        folder = pedecure.run(tmp_path, tmp_path / "derivatives/out", **(QUICK | options))
        return pedecure.load_model(folder / "desc-dx_model.npz").space.names

    return train


@pytest.mark.parametrize("per_participant", [False, True])
def test_each_is_left_out_with_its_reason(train, caplog, per_participant):
    assert train(per_participant) == BRAIN
    for reason in ("also a phenotype in participants.tsv", "recodes place", "named like a phenotype"):
        assert reason in caplog.text


@pytest.mark.parametrize("per_participant", [False, True])
def test_a_kept_column_is_a_feature(train, per_participant):
    assert train(per_participant, keep_features=["rating", "mm*"]) == (*BRAIN, "Rating", "mmse")


def test_no_phenotype_enters_the_mean_of_the_features(train):
    with pytest.raises(UsageError, match="image_mean would include Rating"):
        train(nuisance="image_mean")


def test_the_feature_table_may_be_a_phenotype_table_too(train, tmp_path):
    assert train(phenotypes=[tmp_path / "participants.tsv", tmp_path / "features.csv"]) == BRAIN


@pytest.mark.parametrize(
    "option",
    [
        {"n_permutations": 9},
        {"n_bootstraps": 9},
        {"permute_within": "a"},
        {"tfce": True},
        {"features_in": "a"},
    ],
)
def test_apply_refuses_what_only_a_fit_can_use(tmp_path, option):
    with pytest.raises(UsageError, match=f"--{next(iter(option)).replace('_', '-')} cannot go with --apply"):
        pedecure.run(tmp_path, tmp_path / "out", apply="model.npz", **option)
