from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from shapeprior.evidence import learned
from shapeprior.evidence.registry import EVIDENCE_KINDS, evidence_kind
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.fitter import Round, fit, objective
from shapeprior.fitting.placement import Placement, scene_around
from shapeprior.fitting.region import Band
from shapeprior.fitting.restraint import Restraint
from shapeprior.geometry.image import Image
from shapeprior.phantoms.organs import organ_cases
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.training import train


@cache
def trained(ndim, evidence="chan-vese", coupling="joint"):
    *cases, unseen = organ_cases(5, ndim)
    if evidence != "learned":
        cases = [replace(case, image=None) for case in cases]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learned, "ROUNDS", 5)
        return train(cases, TrainingOptions(evidence=evidence, coupling=coupling)), unseen


def set_up(ndim, coupling="joint", channels=1):
    model, case = trained(ndim, coupling=coupling)
    voxels = np.concatenate([case.image.voxels, np.roll(-case.image.voxels, 1, 1)])[:channels]
    placement = Placement.of_mean(model.shape, model.search.pose_from(case.labels, model.label_values))
    scan = Scan.of(Image(case.image.grid, voxels))
    return scene_around(scan, model.frame, placement.corners(), placement.pose.scale), placement


def assert_exact_gradient(target):
    rng = np.random.default_rng(0)
    variables = target.variables(np.zeros(target.start.shape.mode_count))
    variables += rng.normal(0, 0.4, len(variables))
    # Interpolation has kinks and single precision, which limit how closely differences can agree.
    steps = 2e-3 * np.eye(len(variables))
    differences = (
        np.array([target(variables + step)[0] - target(variables - step)[0] for step in steps]) / 4e-3
    )
    np.testing.assert_allclose(target(variables)[1], differences, atol=0.02 * np.abs(differences).max())


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("coupling", ["joint", "simultaneous"])
@pytest.mark.parametrize("name", EVIDENCE_KINDS)
def test_the_whole_gradient_matches_finite_differences(name, coupling, ndim):
    learns = evidence_kind(name).needs_scans
    evidence = trained(ndim, name)[0].search.evidence if learns else evidence_kind(name)()
    scene, placement = set_up(ndim, coupling, channels=1 if learns else 2)
    assert_exact_gradient(objective(evidence, scene, placement, Round(Band(5, samples=1000), softness=2)))


@pytest.mark.parametrize("penalty", ["model", "l1", "none"])
@pytest.mark.parametrize(("limit", "size"), [("box", None), ("ellipsoid", 0.1)])
def test_every_restraint_keeps_the_gradient_exact(penalty, limit, size):
    plan = Round(Band(5, samples=1000), restraint=Restraint(limit, size, penalty, 10))
    assert_exact_gradient(objective(evidence_kind("chan-vese")(), *set_up(2), plan))


def fitted(coupling="joint", **choices):
    *_, placement = fit(evidence_kind("chan-vese")(), *set_up(2, coupling), [Round(Band(5), 30, **choices)])
    return placement


def test_coefficients_end_on_the_box_or_the_ellipsoid():
    assert np.abs(fitted().coefficients).max() > 0.3
    assert np.abs(fitted(restraint=Restraint("box", 0.2)).coefficients).max() == pytest.approx(0.2)
    assert np.linalg.norm(fitted(restraint=Restraint("ellipsoid", 0.2)).coefficients) == pytest.approx(0.2)


def test_the_l1_penalty_leaves_some_modes_exactly_unused():
    sparse = fitted("simultaneous", restraint=Restraint(penalty="l1", weight=2)).coefficients
    assert 0 < np.count_nonzero(sparse) < len(sparse)
    assert fitted("simultaneous", restraint=Restraint(weight=2)).coefficients.all()


def test_what_a_round_holds_stays_put():
    start = set_up(2)[1]
    free = np.arange(start.shape.mode_count) == 1
    placement = fitted(move=False, deform=free)
    np.testing.assert_array_equal(placement.coefficients != 0, free)
    np.testing.assert_allclose(placement.pose.translation, start.pose.translation)


def test_reinitialising_keeps_the_outline_with_more_plausible_coefficients():
    scene, start = set_up(2)
    before = replace(start, coefficients=np.full(start.shape.mode_count, 2.0))
    after = before.reinitialised(scene.frame.reach)
    old, new = (each.shape.instance(each.coefficients).values < 0 for each in (before, after))
    assert 2 * (old & new).sum() / (old.sum() + new.sum()) > 0.97
    assert np.linalg.norm(after.coefficients) < np.linalg.norm(before.coefficients)


def test_a_shape_that_has_left_the_scan_is_left_alone():
    scene, start = set_up(2)
    gone = replace(start, pose=replace(start.pose, translation=start.pose.translation + 1000))
    assert next(fit(evidence_kind("entropy")(), scene, gone, [Round(Band(3))])) is gone
