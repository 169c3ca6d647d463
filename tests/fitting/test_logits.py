import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from shapeprior.fitting.logits import probabilities, ranked


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(2, 6), st.permutations([1, 2, 3]), st.integers(1, 40), st.booleans())
def test_ranking_agrees_with_sorting_in_any_memory_order(classes, order, size, flipped):
    stored = np.random.default_rng(size).normal(0, 5, (classes, size, 9, 7)).astype(np.float32)
    logits = stored.transpose(0, *order)[:, :: -1 if flipped else 1]
    winners, leads = ranked(logits)
    *_, second, best = np.sort(logits, axis=0)
    assert np.array_equal(winners, logits.argmax(0))
    assert np.allclose(leads, best - second)
    assert np.allclose(probabilities(logits), softmax(logits, 0), atol=1e-6)
