from pathlib import Path

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

from shapeprior.carcass.calibration import Calibration, eu_class
from shapeprior.carcass.classifiers import Discriminant, leave_one_out
from shapeprior.carcass.levels import HOUNSFIELD
from shapeprior.carcass.ribs import in_large_clusters
from shapeprior.errors import InputError
from shapeprior.io import archive

MEASURED, DISSECTED = np.array([60.0, 64, 66, 70, 73]), np.array([52.0, 54, 57.5, 60, 63])


def calibration(carcass):
    return Calibration.fit("abcde", MEASURED, DISSECTED, np.linspace(40, 48, 5), "adaptive", carcass)


def histograms(*classes):
    return np.array([np.bincount(values - HOUNSFIELD[0], minlength=len(HOUNSFIELD)) for values in classes])


@pytest.mark.parametrize(
    ("method", "peer"), [("lda", LinearDiscriminantAnalysis), ("qda", QuadraticDiscriminantAnalysis)]
)
def test_discriminants_decide_as_scikit_learns(method, peer):
    random = np.random.default_rng(0)
    fat, meat = random.normal(-60, 28, 3000).astype(int), random.normal(55, 12, 9000).astype(int)
    fitted = peer().fit(np.append(fat, meat)[:, None], np.repeat([False, True], [3000, 9000]))
    ours, usual = Discriminant.fit(histograms(fat, meat), method), np.abs(HOUNSFIELD) < 80
    assert np.array_equal(ours.is_meat[usual], fitted.predict(HOUNSFIELD[usual, None]))
    assert ours.is_meat[-1]


def test_a_case_is_left_out_of_its_own_rule():
    usual = histograms(np.array([-70, -50] * 5), np.array([50, 70] * 5))
    shifted = histograms(np.array([10, 20]), np.array([90] * 6))
    row = leave_one_out({"usual": usual, "shifted": shifted})[1]
    assert row == {
        "method": "lda",
        "case": "shifted",
        "mm": 0.75,
        "ff": 0,
        "fm": 0.25,
        "mf": 0,
        "agreement": 0.75,
    }


def test_the_rmse_is_that_of_refitting_without_each_case():
    lines = [np.polyfit(np.delete(MEASURED, n), np.delete(DISSECTED, n), 1) for n in range(5)]
    errors = [np.polyval(line, x) - y for line, x, y in zip(lines, MEASURED, DISSECTED, strict=True)]
    assert calibration(False).rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_only_a_calibrated_carcass_gets_a_class():
    carcass, middle = {"lean_pct": 66.6, "mass_kg": 44}, {"lean_pct": 66.6, "mass_kg": 12}
    assert calibration(True).apply(carcass) == {"calibrated_lean_pct": pytest.approx(57.3), "eu_class": "E"}
    assert "eu_class" not in calibration(False).apply(carcass)
    assert calibration(True).apply(middle)["eu_class"] == ""
    assert "weighs 12.0 kg" in calibration(True).doubts(middle)[0]
    assert "far outside" in calibration(True).doubts(carcass | {"lean_pct": 45})[0]
    assert "".join(map(eu_class, (60, 59.9, 55, 50, 45, 40, 39.9))) == "SEEUROP"
    with pytest.raises(InputError, match="--whole"):
        calibration(True).check_use("adaptive", 180)


def test_files_of_the_first_format_still_open():
    stored = archive.load(Path(__file__).with_name("first.calibration"), Calibration)
    assert stored.apply({"lean_pct": 66.6, "mass_kg": 44}) == {
        "calibrated_lean_pct": pytest.approx(57.3),
        "eu_class": "E",
    }
    assert stored.rmse == pytest.approx(calibration(True).rmse)
    assert archive.load(Path(__file__).with_name("first.classifier"), Discriminant).name == "lda from 1"


def test_stray_bone_is_pruned_by_its_lack_of_neighbours():
    rib = np.column_stack([np.arange(0, 60, 2.0), np.arange(30) // 10 * 4, np.full(30, 40)])
    fragment = rib[:4] + np.array([20, 0, -25])
    assert in_large_clusters(np.vstack([rib, fragment]), 8, 20).tolist() == [True] * 30 + [False] * 4
