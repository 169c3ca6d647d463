import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeprior.geometry.cheapest_path import cheapest_path

MOVES = (0.0, 0.3)


def total(costs, path, closed):
    moves = np.abs(np.diff([*path, path[0]] if closed else path))
    if moves.max() >= len(MOVES):
        return np.inf
    return costs[np.arange(len(path)), path].sum() + np.take(MOVES, moves).sum()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.sampled_from([None, 1, 2]), st.sampled_from([None, 1, 2]), st.booleans())
def test_no_path_is_cheaper(seed, start, end, closed):
    costs = np.random.default_rng(seed).normal(size=(5, 4))
    allowed = [
        list(path)
        for path in itertools.product(range(4), repeat=5)
        if start in (None, path[0]) and end in (None, path[-1])
    ]
    found = cheapest_path(costs, MOVES, start=start, end=end, closed=closed).tolist()
    assert found in allowed
    assert total(costs, found, closed) == pytest.approx(min(total(costs, path, closed) for path in allowed))


def test_ends_that_cannot_be_joined_are_refused():
    with pytest.raises(ValueError, match="cannot join"):
        cheapest_path(np.zeros((3, 9)), start=0, end=8)
