"""Public studies as features and phenotypes, from the folder that the tests find in PEDECURE_TEST_DATA.

docs/validation.md credits them. Each function returns an array and a data frame of numbers, but for `site`.
"""

from functools import cache

import nibabel as nib
import numpy as np
import pandas as pd

_REGIONS = "^(?!.*Mean).*_thickness"


def _table(data, name, index=0):
    return pd.read_csv(data / "data" / name, sep="," if name.endswith(".csv") else "\t", index_col=index)


def _joined(features, people):
    """Z-scored features of those who have every phenotype, in the order of the phenotypes."""
    people = people.dropna()
    people = people[people.index.isin(features.index)]
    values = features.loc[people.index].to_numpy(float)
    values = values[:, np.isfinite(values).all(axis=0) & (np.ptp(values, axis=0) > 0)]
    people = people.astype({name: float for name in people if name != "site"})
    return narrowed((values - values.mean(axis=0)) / values.std(axis=0)), people.reset_index(drop=True)


def narrowed(values):
    """No more columns than rows, with the same inner products, which are all that the methods use."""
    values = values - values.mean(axis=0)
    if values.shape[1] <= len(values):
        return values
    sizes, axes = np.linalg.eigh(values @ values.T)
    return (axes * np.sqrt(np.abs(sizes)))[:, sizes > 1e-9 * sizes[-1]]


def _is(column, level):
    return column.eq(level).where(column.notna())


@cache
def oasis(data):
    table = _table(data, "oasis/participants.tsv")
    people = pd.DataFrame(
        {"dx": _is(table["group"], "dementia"), "age": table["age"], "sex": _is(table["sex"], "M")}
    )
    return _joined(_table(data, "oasis/thickness.tsv"), people)


@cache
def abide(data):
    halves = [_table(data, f"abide/{side}.aparc.a2009s_table_thickness.tsv") for side in ("lh", "rh")]
    features = pd.concat(halves, axis=1).filter(regex=_REGIONS)
    features = features[features.gt(0).all(axis=1)]
    table = _table(data, "abide/Phenotypic_V1_0b_preprocessed1.csv", "FILE_ID")
    table = table.loc[features.index.intersection(table.index, sort=False)]
    columns = {"dx": table["DX_GROUP"].eq(1), "age": table["AGE_AT_SCAN"], "sex": table["SEX"].eq(1)}
    return _joined(features, pd.DataFrame(columns).assign(site=table["SITE_ID"]))


@cache
def sudmex(data):
    parts = [_table(data, f"sudmex/{part}_thickness.tsv.gz") for part in ("caudate", "thalamus")]
    table = _table(data, "sudmex/participants.tsv")
    people = pd.DataFrame({"dx": _is(table["group"], 2), "age": table["age"], "sex": _is(table["sex"], 1)})
    return _joined(pd.concat(parts, axis=1), people)


@cache
def aomic(data):
    stem = "aomic/derivatives/fs_stats/data-cortical_type-aparc_measure-thickness_hemi-"
    features = pd.concat([_table(data, f"{stem}{side}.tsv") for side in ("lh", "rh")], axis=1)
    table = _table(data, "aomic/participants.tsv")
    people = pd.DataFrame({"sex": _is(table["sex"], "M"), "age": table["age"], "bmi": table["BMI"]})
    return _joined(features.filter(regex=_REGIONS), people)


@cache
def ixi(data):
    table = _table(data, "ixi/IXI_age_gender.csv", "participant_id")
    table = table[~table.index.duplicated()]
    features = _table(data, "ixi/IXI_aparc_thickness.csv", "participant_id").dropna()
    people = pd.DataFrame({"age": table["age"], "sex": _is(table["sex"], 1)})
    return _joined(features[~features.index.duplicated()].filter(regex=_REGIONS), people)


@cache
def soop(data):
    """Every third voxel along each axis, where at least 1% of the people have a lesion."""
    table = _table(data, "soop/participants.tsv").dropna(subset=["nihss", "age", "sex"])
    paths = {path.parts[-3]: path for path in data.glob("data/soop/derivatives/lesions/sub-*/*/*.nii.gz")}
    table = table[table.index.isin(paths)]
    lesions = np.stack(
        [np.asarray(nib.load(paths[who]).dataobj)[::3, ::3, ::3].ravel() > 0 for who in table.index]
    )
    columns = {"nihss": table["nihss"], "age": table["age"].str.rstrip("+"), "sex": table["sex"].eq("M")}
    people = pd.DataFrame(columns).assign(volume=lesions.sum(axis=1)).astype(float)
    return narrowed(1.0 * lesions[:, lesions.mean(axis=0) >= 0.01]), people.reset_index(drop=True)
