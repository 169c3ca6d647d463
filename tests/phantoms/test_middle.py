import numpy as np
import pytest

from shapeprior.errors import InputError
from shapeprior.phantoms.middle import make_middle

SMALL = {"slices": 5, "spacing": (1.2, 1.2, 5)}


def test_the_seed_decides_the_pig():
    first, again, other = (make_middle(seed, **SMALL) for seed in (1, 1, 2))
    assert np.array_equal(first.image.voxels, again.image.voxels)
    assert abs(first.truth["loin_area_mm2"] - other.truth["loin_area_mm2"]) > 100


def test_the_truth_agrees_with_the_painted_muscles():
    made = make_middle(3, fat=20, **SMALL)
    loin = made.muscles.voxels == 1
    assert loin.sum() * 1.44 / 5 == pytest.approx(made.truth["loin_area_mm2"], rel=0.01)
    assert np.median(made.image.voxels[0][loin]) == pytest.approx(61, abs=4)
    assert made.truth["fat_thickness_mm"] == pytest.approx(20, abs=0.3)
    assert np.unique(made.muscles.voxels[..., 0]).tolist() == [0, 1, 2, 3, 4, 5]
    assert 5 not in made.muscles.voxels[..., -1]


@pytest.mark.parametrize("traits", [{"fat": 2}, {"sag": np.nan}, {"spacing": (1, 1)}, {"slices": 0}])
def test_impossible_pigs_are_refused(traits):
    with pytest.raises(InputError, match="phantom"):
        make_middle(**traits)
