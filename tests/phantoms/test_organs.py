import numpy as np
import pytest

from shapeprior.phantoms.organs import organ_cases


@pytest.mark.parametrize("ndim", [2, 3])
def test_cases_are_seeded_varied_and_whole(ndim):
    first, second = organ_cases(2, ndim)
    assert np.array_equal(first.image.voxels, organ_cases(1, ndim)[0].image.voxels)
    assert not np.array_equal(first.labels.voxels, second.labels.voxels)
    assert first.labels.values == second.labels.values == (1, 2, 3)
    assert first.labels.voxels[(slice(1, -1),) * ndim].sum() == first.labels.voxels.sum()
