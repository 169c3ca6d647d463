"""The plugin in a real window, used through its buttons and the mouse."""

import shutil
import threading
import time
import traceback

import numpy as np
import pytest

import shapeprior
from shapeprior.api.workspace import Workspace
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io.labels import read_labels
from shapeprior.io.scans import read_image
from shapeprior.io.writing import write_image
from shapeprior.napari.window import has_screen

if not has_screen():
    pytest.skip("there is no display", allow_module_level=True)
napari = pytest.importorskip("napari")

from qtpy.QtCore import QPoint, Qt  # noqa: E402
from qtpy.QtTest import QTest  # noqa: E402
from qtpy.QtWidgets import QApplication  # noqa: E402


class Window:
    def __init__(self):
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1200, 800)
        _, self.panel = self.viewer.window.add_plugin_dock_widget("shapeprior")

    def wait(self):
        for _ in range(20_000):
            QApplication.processEvents()
            if not self.panel.jobs.busy:
                return self.panel.message.toPlainText()
            time.sleep(0.01)
        raise TimeoutError

    def open(self, scans, folder):
        self.panel.message.clear()
        self.panel.open(scans, folder)
        return self.wait()

    def press(self, text):
        assert self.panel.buttons[text].isEnabled()
        QTest.mouseClick(self.panel.buttons[text], Qt.MouseButton.LeftButton)
        return self.wait()

    def rows(self):
        rows = self.panel.table.rows
        return [rows.topLevelItem(n) for n in range(rows.topLevelItemCount())]

    def states(self):
        return {row.text(0): row.text(1) for row in self.rows()}

    def choose(self, name):
        rows, row = self.panel.table.rows, next(row for row in self.rows() if row.text(0) == name)
        QTest.mouseClick(rows.viewport(), Qt.MouseButton.LeftButton, pos=rows.visualItemRect(row).center())
        return self.wait()

    def click(self, row, column):
        """A click on the canvas, at a position in millimetres."""
        canvas, camera = self.viewer.window._qt_viewer.canvas.native, self.viewer.scene.camera
        down, right = (np.array([row, column]) - camera.center[-2:]) * camera.zoom
        place = QPoint(round(canvas.width() / 2 + right), round(canvas.height() / 2 + down))
        QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=place)
        QApplication.processEvents()


@pytest.fixture
def window(monkeypatch):
    faults = []
    monkeypatch.setattr(
        "sys.excepthook", lambda kind, error, trace: faults.append(traceback.format_exception(error))
    )
    yield Window()
    if viewer := napari.current_viewer():
        viewer.close()
    assert not faults, "".join(faults[0])


@pytest.fixture
def rod(tmp_path):
    """A bright rod along z, in an oblique scan whose axes are permuted and flipped."""
    affine = np.eye(4)
    affine[:3] = [[0, 0.05, -0.8, 40], [0, 0.5, 0.08, -7], [3, 0, 0, 11]]
    grid = shapeprior.Grid((9, 80, 60), affine)
    _, y, x = np.indices(grid.shape)
    mask = np.hypot((y - 30) * grid.spacing[1], (x - 20) * grid.spacing[2]) < 9
    write_image(tmp_path / "scans" / "rod.nii.gz", Image(grid, mask * np.float32(100)))
    return LabelMap(grid, mask)


def dice(one, other):
    return (
        2 * np.count_nonzero((one != 0) & (one == other)) / (np.count_nonzero(one) + np.count_nonzero(other))
    )


def test_clicks_on_two_slices_become_a_solid_on_the_scans_own_grid(window, rod, tmp_path):
    window.open(tmp_path / "scans", tmp_path / "work")
    layer = window.panel.case.labels
    assert layer.scale == pytest.approx(rod.grid.spacing, abs=1e-5)
    centre = 30 * layer.scale[1] + 1j * (59 - 20) * layer.scale[2]  # The patient's left is on the right.
    window.panel.label.setValue(5)
    for index in (0, 8):
        window.viewer.dims.set_current_step(0, index)
        window.press("Place points")
        for point in centre + 9 * np.exp(2j * np.pi * np.arange(5) / 5):
            window.click(point.real, point.imag)
        assert "Error" not in window.press("Join points")
    assert np.flatnonzero(layer.data.any((1, 2))).tolist() == [0, 8]
    window.press("Fill between slices")
    layer.undo()
    assert not layer.data[4].any()
    layer.redo()
    assert window.press("Save outline") == "Saved labels/rod.nii.gz."
    saved = read_labels(tmp_path / "work" / "labels" / "rod.nii.gz")
    assert saved.grid.matches(read_image(tmp_path / "scans" / "rod.nii.gz").grid, 1e-4)
    assert dice(saved.voxels, 5 * rod.voxels) > 0.97


def test_the_loop_of_training_segmenting_and_correcting(window, organ_folder, tmp_path):
    scans, work = tmp_path / "scans", tmp_path / "work"
    for part in ("train", "test"):
        shutil.copytree(organ_folder / part / "images", scans, dirs_exist_ok=True)
    shutil.copytree(organ_folder / "train" / "labels", work / "labels")
    image = read_image(scans / "organ_05.nii.gz")
    write_image(scans / "static.nii.gz", Image(image.grid, np.random.default_rng(0).random(image.grid.shape)))
    (scans / "torn.nii.gz").write_bytes(b"not a scan")
    window.open(scans, work)
    assert not window.panel.buttons["Segment all"].isEnabled()

    assert "left out" in window.press("Suggest")
    suggested = [name for name, state in window.states().items() if state == "suggested"]
    assert sorted(suggested) == ["organ_05", "organ_06", "organ_07", "static"]
    assert window.panel.case.name == suggested[0]

    reports = []
    window.panel.jobs.progressed.connect(lambda *report: reports.append(report))
    assert "from 5 cases" in window.press("Train")
    assert "1 failed" in window.press("Segment all")
    assert ("Segmenting", 10, 10) in reports
    assert window.states()["static"] == "check"
    assert window.states()[window.panel.case.name] == "check"
    assert window.panel.table.doubts.text()
    answers = [window.press("Next case") for _ in range(4)]
    assert sum("torn.nii.gz" in answer for answer in answers) == 1
    assert window.press("Next case") == "That was the last case."

    window.choose("organ_06")
    truth = read_labels(organ_folder / "test" / "labels" / "organ_06.nii.gz")
    assert dice(window.panel.case.drawn().voxels, truth.voxels) > 0.85
    window.panel.case.labels.data = truth.voxels.T.copy()
    window.press("Save outline")
    assert "from 6 cases" in window.press("Train")
    assert np.array_equal(read_labels(work / "labels" / "organ_06.nii.gz").voxels, truth.voxels)


def test_brush_strokes_outlive_leaving_the_case_and_the_window(window, organ_folder, tmp_path):
    scans = organ_folder / "test" / "images"
    window.open(scans, tmp_path)
    window.panel.case.labels.mode = "paint"
    window.click(30, 60)
    window.press("Next case")
    window.panel.case.labels.data[:] = 2
    window.panel.case.labels.undo()
    assert window.panel.case.labels.data.all()
    window.panel.case.labels.data[:] = 0
    assert window.states() == {"organ_05": "draft", "organ_06": "new", "organ_07": "new"}
    window.choose("organ_05")
    assert window.panel.case.drawn().voxels[80, 40] == 1
    window.press("Revert")
    assert not window.panel.case.labels.data.any()
    assert read_labels(tmp_path / "earlier" / "1" / "drafts" / "organ_05.nii.gz").voxels[80, 40] == 1

    window.panel.case.labels.paint((10, 20), 7)
    window.viewer.close()
    assert Workspace(scans, tmp_path).read("organ_05")[1].voxels[20, 10] == 7


def test_scans_of_other_sizes_and_kinds_take_turns(window, rod, tmp_path):
    random = np.random.default_rng(0)
    grids = {
        "flat.png": shapeprior.Grid.regular((31, 17)),
        "sagittal.nrrd": shapeprior.Grid.regular((5, 30, 40), (4, 1, 1)),
        "small.mha": shapeprior.Grid.regular((12, 10, 3), (1, 1, 2)),
    }
    for name, grid in grids.items():
        write_image(tmp_path / "scans" / name, Image(grid, random.integers(0, 255, grid.shape, np.uint8)))
    window.open(tmp_path / "scans", tmp_path / "work")
    for name, axis in (("sagittal.nrrd", "x"), ("small.mha", "z"), ("flat.png", None)):
        window.choose("rod")
        window.choose(name.split(".")[0])
        case = window.panel.case
        assert axis is None or case.slice_axis() == axis
        case.labels.data = (window.viewer.layers["scan 1"].data > 200).astype(np.uint8)
        window.press("Save outline")
        bright = read_image(tmp_path / "scans" / name).voxels[0] > 200
        assert np.array_equal(read_labels(tmp_path / "work" / "labels" / name).voxels, bright)


def test_work_leaves_the_interface_free_and_can_be_stopped(window):
    def endless(progress):
        threads.append(threading.current_thread())
        for step in range(10_000):
            progress("Waiting", step, 10_000)
            time.sleep(0.01)

    threads = []
    window.panel.jobs.run("Waiting", endless, str)
    assert not window.panel.buttons["Open scans…"].isEnabled()
    assert window.press("Stop").startswith("Stopped")
    assert threads != [threading.main_thread()]


def test_mistakes_are_explained(window, rod, tmp_path):
    assert "outside" in window.open(tmp_path / "scans", tmp_path / "scans" / "work")
    window.open(tmp_path / "scans", tmp_path / "work")
    assert "at least three" in window.press("Join points")
    assert "no empty slice" in window.press("Fill between slices")
    assert "nothing is outlined" in window.press("Save outline")
    assert not (tmp_path / "work").exists()
