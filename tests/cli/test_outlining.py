import numpy as np
import pytest

from shapeprior.api.outlining import outline, solid
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io.labels import read_labels
from shapeprior.io.writing import write_image, write_labels

GRID = Grid.regular((30, 20, 9), (-1, 2, 3), (50, -10, 7))
CORNERS = [(4.5, 2.5), (14.5, 2.5), (14.5, 9.5), (4.5, 9.5)]
BOX = np.zeros(GRID.shape, np.uint8)
BOX[5:15, 3:10, 1:8] = 7


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("scan.nrrd", Image(GRID, BOX))
    write_labels("whole.nrrd", LabelMap(GRID, BOX))
    write_labels("sparse.nrrd", LabelMap(GRID, BOX * (np.arange(9) % 3 == 1)))
    return tmp_path


@pytest.mark.parametrize("voxels", [False, True])
def test_points_on_two_slices_become_a_box(command, folder, voxels):
    points = np.array([(*corner, z) for z in (1, 7) for corner in CORNERS])
    rows = [f"7;{x};{y};{z}".replace(".", ",") for x, y, z in (points if voxels else GRID.to_world(points))]
    (folder / "points.csv").write_text("\n".join(["Label;X;Y;Z", *rows]))
    options = ["--method", "linear", *["--voxels"] * voxels]
    assert command("outline", "scan.nrrd", "points.csv", "-o", "two.nii.gz", *options).status == 0
    assert command("solid", "two.nii.gz", "-o", "solid.nii.gz").status == 0
    found = read_labels("solid.nii.gz")
    assert found.grid.matches(GRID)
    assert np.array_equal(found.voxels, BOX)


def test_arrays_come_back_in_their_own_order():
    points = {7: [[(*corner, z) for corner in CORNERS] for z in (1, 7)]}
    sparse = outline(BOX.T.astype(float), points, method="linear")
    assert np.array_equal(solid(sparse, axis="z", spacing=(3, 2, 1)), BOX.T)


def test_cropped_outlines_are_filled_on_the_grid_of_their_scan(command, folder):
    sparse, box = read_labels("sparse.nrrd"), (slice(2, 20), slice(1, 12), slice(None))
    write_labels("cropped.nrrd", LabelMap(GRID.cropped(box), sparse.voxels[box]))
    assert command("solid", "cropped.nrrd", "--scan", "scan.nrrd", "-o", "out.nrrd").status == 0
    assert np.array_equal(read_labels("out.nrrd").voxels, BOX)


@pytest.mark.parametrize(
    ("words", "table", "cause"),
    [
        ("solid sparse.nrrd -o sparse.nrrd", "", "overwrite"),
        ("solid sparse.nrrd -o out.txt", "", "format"),
        ("solid whole.nrrd -o out.nrrd", "", "whole.nrrd: no empty slice"),
        ("solid sparse.nrrd -o out.nrrd --axis x", "", "along x"),
        ("outline scan.nrrd points.csv -o scan.nrrd", "", "overwrite"),
        ("outline scan.nrrd points.csv -o out.nrrd", "x,y\n1,2", "no column z"),
        ("outline scan.nrrd points.csv -o out.nrrd", "x,y,z", "no points"),
        ("outline scan.nrrd points.csv -o out.nrrd", "x,y,z\n1,2,3\n9,2,3\n1,9,3", "voxel indices"),
        ("outline scan.nrrd points.csv -o out.nrrd --voxels", "x,y,z\n1,2,3\n9,3,4\n4,9,5", "on slices"),
        ("outline scan.nrrd points.csv -o out.nrrd --voxels", "label,x,y,z\n1.5,1,2,3", "whole numbers"),
        ("view . -o work", "", "outside"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(command, folder, words, table, cause):
    (folder / "points.csv").write_text(table)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    ended = command(*words.split())
    assert ended.status == 2
    assert cause in ended.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
