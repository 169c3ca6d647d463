import numpy as np
import pytest

from shapeprior.fitting.logits import strongest
from shapeprior.segmenter.rehearsal import MOST_OFFSET, Rehearsal, volume_offsets


def rehearsal(shortfalls):
    """Logits whose best class is the truth, until each label is lowered by its shortfall."""
    logits = np.random.default_rng(0).normal(0, 2, (1 + len(shortfalls), 20_000)).astype(np.float32)
    return Rehearsal(None, logits - np.float32([0, *shortfalls])[:, np.newaxis], strongest(logits))


@pytest.mark.parametrize("shortfalls", [(0.4,), (0.2, 0.7), (0, 0.5, 0.1)])
def test_offsets_give_shrunken_labels_their_volume_back(shortfalls):
    assert volume_offsets([rehearsal(shortfalls)]) == pytest.approx(shortfalls, abs=0.02)


def test_offsets_never_shrink_a_label_and_are_bounded():
    assert volume_offsets([rehearsal((-0.5,))]) == (0,)
    assert volume_offsets([rehearsal((5,))]) == pytest.approx([MOST_OFFSET], abs=0.01)
