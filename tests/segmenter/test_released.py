"""Models saved by released versions must keep opening, and keep giving their results."""

from pathlib import Path

import pytest

import shapeprior

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize(
    "name",
    ["format1-default", "format1-corrected", "format1-kendall", "format1-dictionary", "format1-coupled"],
)
def test_a_released_model_gives_its_labels(name):
    model = shapeprior.load(RELEASED / f"{name}.model")
    result = model.segment(RELEASED / "scan.nii.gz")
    assert model.labels == {1: "cortex", 2: "core", 3: "gland"}
    assert shapeprior.score(result.labels, RELEASED / f"{name}.nii.gz").dice > 0.97
