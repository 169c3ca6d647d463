"""Make the manual's picture of the window from synthetic scans: xvfb-run -a python docs/screenshot.py"""

import tempfile
import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from shapeprior.api.workspace import Workspace
from shapeprior.io.writing import write_image, write_labels
from shapeprior.phantoms.organs import organ_cases

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for number, case in enumerate([*organ_cases(12, ndim=2), *organ_cases(14, ndim=2, noise=0.3)[12:]]):
        write_image(folder / "scans" / f"{case.name}.nii.gz", case.image)
        if number < 5:
            write_labels(folder / "study" / "labels" / f"{case.name}.nii.gz", case.labels)
    workspace = Workspace(folder / "scans", folder / "study")
    workspace.train()
    workspace.segment()

    viewer = napari.Viewer()
    viewer.window.resize(1200, 760)
    _, panel = viewer.window.add_plugin_dock_widget("shapeprior")
    for step in (lambda: panel.work_in(workspace), lambda: panel.show_case("organ_06")):
        step()
        while panel.jobs.busy:
            QApplication.processEvents()
            time.sleep(0.01)
    QApplication.processEvents()
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    picture.save(Path(__file__).parent / "pictures" / "window.png", optimize=True)
    viewer.close()
