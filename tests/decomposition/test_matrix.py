"""Selecting from a matrix in memory gives NumPy's selection, and uses nothing up."""

from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pedecure.decomposition import matrix


def dense(features):
    return features.scan(lambda block, _: (0, block), "Copying")[1]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.sampled_from([0.1, 0.9, 1]), st.sampled_from([0.1, 0.9, 1]))
def test_selections_equal_numpy_and_leave_their_source_whole(seed, row_share, column_share):
    random = np.random.default_rng(seed)
    values = random.normal(size=(12, 50))
    chain = [(matrix.MemoryMatrix(values), values.copy())]
    for _ in range(2):
        source, expected = chain[-1]
        rows, columns = (
            random.random(source.shape[0]) < row_share,
            random.random(source.shape[1]) < column_share,
        )
        rows[-1] = columns[-1] = True
        chain.append((source.select(rows, columns), expected[np.ix_(rows, columns)]))
    with mock.patch.multiple(matrix, block_width=lambda *_: 7, _GATHER_VALUES=30):
        for features, expected in chain:
            np.testing.assert_array_equal(dense(features), expected)
