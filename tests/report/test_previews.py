import re

import numpy as np
import pytest

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.report import charts
from shapeprior.report.planes import Plane, planes
from shapeprior.report.previews import preview


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize("steps", [(1, 1, 1), (-1, 1, -1)])
def test_marked_sides_are_true_however_the_scan_is_stored(order, steps):
    grid, flips = Grid.regular((10, 12, 8), (1, 1, 2)), tuple(slice(None, None, step) for step in steps)
    towards_left_back_and_head = np.indices(grid.shape).sum(0).transpose(order)[flips]
    stored = grid.transposed(order).cropped(flips)
    cuts = planes(
        Image(stored, towards_left_back_and_head), [LabelMap(stored, towards_left_back_and_head > 9)]
    )
    assert [cut.size for cut in cuts] == [(10, 12), (10, 16), (12, 16)]
    for cut in cuts:
        grey = cut.grey.astype(float)
        sides = dict(zip(cut.sides, (grey[:, 0], grey[:, -1], grey[0], grey[-1]), strict=True))
        assert all(
            sides[high].mean() > sides[low].mean() for high, low in ("LR", "PA", "SI") if high in sides
        )


def test_an_outline_encloses_exactly_its_label():
    mask = np.random.default_rng(0).random((9, 13)) > 0.5
    drawn = preview([Plane(np.zeros(mask.shape, np.uint8), [mask * 7], (13, 9), "")], [3, 7])
    (path,) = re.findall(' d="(.*?)"', drawn)
    for part, expected, axis in zip(path.split("M0 0")[1:], (mask, mask.T), (1, -1), strict=True):
        crossings, along, level = np.zeros((len(expected) + 1, expected.shape[1]), int), 0, 0
        for *move, length in np.array(re.findall(r"m(\S+) (\S+?)[hv](\d+)", part), int):
            along, level = np.add((along, level), move[::axis])
            crossings[level, along : along + length] = 1
            along += length
        assert np.array_equal(crossings.cumsum(0)[:-1] % 2, expected)


def test_a_scan_without_values_or_labels_still_has_a_picture():
    grid = Grid.regular((5, 6))
    (cut,) = planes(Image(grid, np.full(grid.shape, np.nan)), [LabelMap(grid, np.zeros(grid.shape, int))])
    assert cut.grey.tolist() == [[0] * 5] * 6


@pytest.mark.parametrize("values", [[], [None], [0.0], [5, 5], [1e9, 1e9 + 1e-7], [np.nan, np.inf, 1, -2]])
def test_charts_take_any_values(values):
    for chart in (
        charts.histogram(values, "<x>"),
        charts.scatter(values, values, "<x>", "y", ["<x>"] * len(values)),
        charts.lines(values, {"<x>": values}, "<x>", "y"),
    ):
        assert "&lt;x&gt;" in chart and not re.search("<x>|nan|inf", chart)
