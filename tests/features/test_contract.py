"""What every feature space promises."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pedecure.errors import PedecureError
from pedecure.features.kinds import SPACES, restore_space
from pedecure.features.space import SpaceState
from pedecure.features.table_space import TableSpace
from pedecure.features.volumes.weighted import WeightedSpace
from tests.features import studies


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """By kind: the study, its definition and each participant's files."""
    written = {kind.__name__: kind(tmp_path_factory.mktemp(kind.__name__), 4) for kind in studies.KINDS}
    return {name: (study, *studies.define(study.root, **study.options)) for name, study in written.items()}


@pytest.fixture(scope="module", params=[kind.__name__ for kind in studies.KINDS])
def case(request, cases):
    return cases[request.param]


@pytest.fixture(scope="module", params=["group_table", *(kind.__name__ for kind in studies.KINDS)])
def space(request, cases):
    """Group tables have no file per participant, so they keep only the promises that need none."""
    return cases[request.param][1].space if request.param in cases else TableSpace(studies.REGIONS)


def read(space, people):
    return np.array([space.read(files).values for files in people])


def travelled(space):
    state, stream = space.state(), io.BytesIO()
    np.savez(stream, **state.arrays)
    assert all(array.dtype.kind in "biuf" for array in state.arrays.values())
    stream.seek(0)
    meta = json.loads(json.dumps(state.meta, allow_nan=False, sort_keys=True))
    return restore_space(space.kind, SpaceState(meta, dict(np.load(stream))))


def values_in(maps, folder):
    """The distinct values of these maps, as nibabel and pandas read them."""
    found = []
    for number, brain_map in enumerate(maps):
        (path := folder / f"{number}{brain_map.extension}").write_bytes(brain_map.content)
        if path.suffix == ".tsv":
            found += pd.read_csv(path, sep="\t", index_col=0).fillna(0).to_numpy().ravel().tolist()
        else:
            # nibabel leaves an MGH file open.
            image = nib.MGHImage.from_bytes(brain_map.content) if path.suffix == ".mgh" else nib.load(path)
            found += (image.agg_data() if path.suffix == ".gii" else image.get_fdata()).ravel().tolist()
    return set(found) - {0}


def test_every_space_is_under_contract(cases):
    assert {definition.space.kind for _, definition, _ in cases.values()} | {"table"} == set(SPACES)


def test_reads_the_features_that_were_written(case):
    study, definition, people = case
    rows = read(definition.space, people)
    assert rows.shape == (4, definition.space.n_features) and np.isfinite(rows).all()
    if study.features is not None:
        np.testing.assert_allclose(rows, study.features, rtol=1e-12)


def test_rows_read_ahead_equal_fresh_ones(case):
    read_ahead = {}
    definition, people = studies.define(case[0].root, read_ahead, **case[0].options)
    assert set(read_ahead) <= set(people)
    for files, known in read_ahead.items():
        fresh = definition.space.read(files)
        np.testing.assert_array_equal(known.values, fresh.values)
        assert (known.derived, known.failure) == (fresh.derived, fresh.failure)


def test_threads_read_the_same(case):
    _, definition, people = case
    with ThreadPoolExecutor(4) as pool:
        rows = [reading.values for reading in pool.map(definition.space.read, people)]
    np.testing.assert_array_equal(rows, read(definition.space, people))


@given(data=st.data())
def test_a_subset_that_has_travelled_reads_those_columns(case, data):
    _, definition, people = case
    space = definition.space
    size = space.n_features
    keep = np.array(data.draw(st.lists(st.booleans(), min_size=size, max_size=size).filter(any)))
    whole = space.read(people[1])
    part = travelled(space.subset(keep)).read(people[1])
    np.testing.assert_array_equal(part.values, whole.values[keep])
    assert part.derived == whole.derived and space.n_features == size


def test_travel_keeps_names_template_and_maps(space):
    copy, values = travelled(space), np.arange(1.0, space.n_features + 1)
    assert (type(copy), copy.names, copy.template) == (type(space), space.names, space.template)
    assert copy.maps(values) == space.maps(values)
    assert space.names is None or len(set(space.names)) == space.n_features


def test_maps_hold_each_value_and_no_other(space, tmp_path):
    keep = np.arange(space.n_features) != 1
    values = np.arange(1.0, space.n_features + 1)
    maps = space.subset(keep).maps(values[keep])
    if isinstance(space, WeightedSpace):  # regions overlap, so only one by itself shows its own value
        alone = values_in(space.subset(~keep).maps(np.array([2.0])), tmp_path)
        assert alone == set(2 * space.weights[[1]].data)
    else:
        assert values_in(maps, tmp_path) == set(values[keep]) if maps else space.names
    assert len({tuple(brain_map.entities.items()) for brain_map in maps}) == len(maps)
    if space.names:
        assert list(space.subset(keep).names) == [name for i, name in enumerate(space.names) if i != 1]


def test_strongest_starts_with_the_greatest_magnitude(space):
    values = np.linspace(0.1, 0.2, space.n_features)
    values[2] = -5
    table = space.strongest(values, 2)
    assert table["feature"][0] == 2 and len(table) <= 2
    assert table["name"][0] == space.names[2] if space.names else table["name"][0]


@given(share=st.floats(0, 0.999), byte=st.none() | st.integers(0, 255))
def test_a_damaged_file_gives_a_row_or_a_clear_error(case, share, byte):
    _, definition, people = case
    path = people[3][0]
    content = path.read_bytes()
    at = int(share * len(content))
    try:
        path.write_bytes(content[:at] + (b"" if byte is None else bytes([byte]) + content[at + 1 :]))
        assert len(definition.space.read(people[3]).values) == definition.space.n_features
    except PedecureError as error:
        assert path.name in str(error)
    finally:
        path.write_bytes(content)
