"""Opening napari with the panel."""

import os
import sys
from importlib.util import find_spec

from shapeprior.api.workspace import Workspace
from shapeprior.errors import InputError
from shapeprior.io.atomic import PathLike


def has_screen() -> bool:
    """Without one, Qt ends the whole process."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def open_window(scans: PathLike, folder: PathLike) -> None:
    """Show the window until the user closes it."""
    workspace = Workspace(scans, folder)
    if find_spec("napari") is None:
        raise InputError("the window needs napari; install shapeprior with its extra [napari]")
    if not has_screen():
        raise InputError("there is no screen to open a window on; run this on a desktop, or through ssh -X")
    import napari

    viewer = napari.Viewer(title="shapeprior")
    _, panel = viewer.window.add_plugin_dock_widget("shapeprior")
    panel.work_in(workspace)
    napari.run()
