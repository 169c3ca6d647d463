import numpy as np
import pytest

from shapeprior.geometry.curves import arc_lengths, evenly_spaced
from shapeprior.geometry.skeleton import chordal_axis, longest_path


@pytest.mark.parametrize("turn", [0, 0.7, 2])
def test_the_central_path_of_a_t_follows_its_long_bar_at_any_angle(turn):
    corners = np.array([0, 200, 200 + 20j, 110 + 20j, 110 + 60j, 90 + 60j, 90 + 20j, 20j, 0])
    nodes, halves, links = chordal_axis(evenly_spaced(corners, 5.0)[:-1] * np.exp(1j * turn))
    order = longest_path(nodes, links)
    path = nodes[order] * np.exp(-1j * turn)
    plain = (np.abs(path.real - 100) > 20) & (np.abs(path.real - 100) < 85)
    np.testing.assert_allclose(path[plain].imag, 10, atol=1e-6)
    np.testing.assert_allclose(halves[order][plain], 10, atol=0.4)
    assert 195 < arc_lengths(path)[-1] < 215
