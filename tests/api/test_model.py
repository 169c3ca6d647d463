from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from matplotlib import pyplot

import shapeprior
from shapeprior.geometry.mirroring import mirrored, mirrored_case
from shapeprior.io.labels import read_labels
from shapeprior.phantoms.organs import organ_cases


@pytest.fixture(scope="module")
def model(organ_model):
    return shapeprior.load(organ_model)


@pytest.fixture(scope="module")
def case():
    return organ_cases(6, ndim=2)[5]


@pytest.fixture(scope="module")
def result(model, case):
    return model.segment(case.image)


def test_a_result_holds_labels_probabilities_and_measurements(model, case, result):
    assert shapeprior.score(result.labels, case.labels).dice > 0.9
    assert np.allclose(result.probabilities.sum(0), 1, atol=1e-4)
    for row in result.measurements:
        assert row["area_mm2"] == pytest.approx((result.labels.voxels == row["label"]).sum() * 0.75**2)
    assert "from 5 cases" in repr(model)
    assert f"cortex {result.measurements[0]['area_mm2']:.0f} mm²" in repr(result)


def test_arrays_and_foreign_images_give_the_same_labels_in_their_own_form(model, case, result, organ_folder):
    path, expected = organ_folder / "test/images/organ_05.nii.gz", result.labels.voxels
    array = model.segment(case.image.voxels[0].T, spacing=0.75).labels_like_input()
    itk = model.segment(SimpleITK.ReadImage(path)).labels_like_input()
    nifti = model.segment(nibabel.load(path)).labels_like_input()
    assert np.array_equal(array.T, expected)
    assert np.array_equal(SimpleITK.GetArrayFromImage(itk).squeeze().T, expected)
    assert np.array_equal(np.squeeze(nifti.dataobj), expected)


def test_a_result_is_saved_but_never_over_its_scan(model, organ_folder, tmp_path):
    scan = tmp_path / "scan.nii.gz"
    scan.write_bytes((organ_folder / "test/images/organ_05.nii.gz").read_bytes())
    result = model.segment(scan)
    result.save(tmp_path / "labels.nrrd")
    assert np.array_equal(read_labels(tmp_path / "labels.nrrd").voxels, result.labels.voxels)
    for save in (result.save, model.save, model.report):
        with pytest.raises(shapeprior.InputError, match=r"scan\.nii\.gz"):
            save(scan)


def test_declared_mirroring_is_undone_on_output(model, case, result):
    other_side = model.segment(mirrored(case.image), mirror=True)
    assert other_side.labels.grid.matches(mirrored(case.image).grid)
    assert np.array_equal(other_side.labels.voxels, result.labels.voxels)
    for row, mirror_row in zip(result.measurements, other_side.measurements, strict=True):
        negated = {column: -row[column] for column in ("centroid_x_mm", "position_x_mm", "rotation_deg")}
        assert mirror_row == pytest.approx(row | negated | {"mirrored": 1})


def test_training_sees_declared_cases_from_the_common_side():
    cases = organ_cases(3, ndim=2)
    mixed = [*cases[:2], replace(mirrored_case(cases[2]), name="organ_right")]
    training_set = shapeprior.check(mixed, mirror="*_right")
    assert training_set.mirrored == {"organ_right"}
    assert training_set.of_one_side[2].labels.grid.matches(cases[2].labels.grid)
    with pytest.raises(shapeprior.InputError, match="no case name matches"):
        shapeprior.train(mixed, mirror="right")


def test_plots_draw_every_label(model, result):
    for figure in (model.plot(), result.plot()):
        figure.canvas.draw()
        assert len({line.get_color() for line in figure.axes[0].lines}) == 3
        pyplot.close(figure)
