"""One case as napari's layers, and the way back to its scan's grid."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Labels, Layer, Points

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.orientation import Reorientation


class Stage:
    """The plugin's layers. Cases take turns in them, since removing layers can crash a graphics driver."""

    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer
        self._layers: dict[str, Layer] = {}

    def layer(self, name: str, kind: type[Layer], data: np.ndarray, grid: Grid, **settings: Any) -> Any:
        layer, units = self._layers.get(name), "mm" if grid.calibrated else "pixel"
        if layer is not None and layer in self.viewer.layers:
            layer.data, layer.scale, layer.units, layer.visible = data, grid.spacing, units, True
            return layer
        axes = tuple("zyx"[-grid.ndim :])
        self._layers[name] = kind(
            data, name=name, scale=grid.spacing, units=units, axis_labels=axes, **settings
        )
        self.viewer.add_layer(self._layers[name])
        return self._layers[name]

    def clear(self, ndim: int | None = None) -> None:
        """Hide the layers, and remove those that a case of `ndim` dimensions cannot use."""
        for layer in self._layers.values():
            layer.visible = False
            if ndim not in (None, layer.ndim) and layer in self.viewer.layers:
                self.viewer.layers.remove(layer)


class CaseLayers:
    """The scan's channels, its labels and the points being placed.

    napari cannot slice an oblique volume, so a scan is shown along its own axes, ordered and flipped
    as radiologists expect: the patient's left on the right, and the front or the head at the top.
    """

    def __init__(self, stage: Stage, name: str, image: Image, labels: LabelMap) -> None:
        self.name, self.image, self._viewer, self._kept = name, image, stage.viewer, labels
        stage.clear(image.grid.ndim)
        turn = Reorientation.to_world_axes(image.grid)
        flips = [slice(None, None, -flip.step) if axis == 2 else flip for axis, flip in enumerate(turn.flips)]
        self._turn = Reorientation(turn.order[::-1], tuple(flips[::-1]))
        self._grid = self._turn.grid(image.grid)

        for number, channel in enumerate(image.voxels):
            scan = stage.layer(
                f"scan {number + 1}", ImageLayer, self._turn.apply(channel), self._grid, rgb=False
            )
            scan.contrast_limits_range, scan.contrast_limits = _windows(channel)
            scan.visible = not number
        roomy = np.uint16 if max(labels.values, default=0) < 2**16 else np.uint32
        voxels = np.array(self._turn.apply(labels.voxels), roomy, order="C")
        self.labels = stage.layer("labels", Labels, voxels, self._grid, opacity=0.4)
        self.labels._reset_history()  # Or undoing would paint the previous case's strokes into this one.
        nothing = np.empty((0, image.grid.ndim))
        self.points = stage.layer("points", Points, nothing, self._grid, ndim=image.grid.ndim)
        self.points.current_size, self.points.current_face_color = max(self._grid.shape) / 100, "yellow"
        self._viewer.layers.selection.active = self.labels
        self._look()

    def drawn(self) -> LabelMap:
        """A copy of the labels as they are now, on the scan's grid."""
        return replace(self._kept, voxels=self._turn.undo(np.array(self.labels.data)), known=None)

    @property
    def changed(self) -> bool:
        return not np.array_equal(self._turn.undo(self.labels.data), self._kept.voxels)

    def mark_kept(self, labels: LabelMap) -> None:
        self._kept = labels

    def clicked(self) -> np.ndarray:
        """The world positions of the points."""
        return self._grid.to_world(self.points.data)

    def slice_axis(self) -> str:
        """The scan's own axis that the slider moves along."""
        return "xyz"[self._turn.order[self._viewer.dims.order[-self._grid.ndim] - self._viewer.dims.ndim]]

    def paint(self, where: np.ndarray, values: np.ndarray | int, preserve: bool) -> None:
        """Set voxels of the scan's grid, as one step that can be undone. `preserve` spares other labels."""
        where = self._turn.apply(where)
        indices = np.nonzero(where & (self.labels.data == 0) if preserve else where)
        if len(indices[0]):
            self.labels.data_setitem(
                indices, values if isinstance(values, int) else self._turn.apply(values)[indices]
            )

    def _look(self) -> None:
        """Show the sharpest plane, at the slice with most of the labels."""
        dims = self._viewer.dims
        if self._grid.ndim == dims.ndim == 3:
            axis = int(np.argmax(self._grid.spacing * [1.2, 1, 1]))
            others = tuple(other for other in range(3) if other != axis)
            areas = np.count_nonzero(self.labels.data, others)
            dims.order = (axis, *others)
            dims.set_point(
                axis, self._grid.spacing[axis] * (areas.argmax() if areas.any() else len(areas) // 2)
            )
        self._viewer.reset_view()


def _windows(channel: np.ndarray) -> list[tuple[float, float]]:
    """The range of the values, and that of all but the extreme ones."""
    sample = channel[tuple(slice(None, None, 1 + size // 64) for size in channel.shape)].astype(float)
    sample = sample[np.isfinite(sample)]
    ranges = np.percentile(sample if sample.size else 0, [[0, 100], [0.5, 99.5]]).tolist()
    return [(low, high if high > low else low + 1) for low, high in ranges]
