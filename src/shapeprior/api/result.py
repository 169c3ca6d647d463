"""One segmented scan, as Python users get it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeprior.api.inputs import like_input
from shapeprior.compiled import serial_blas
from shapeprior.errors import naming
from shapeprior.evaluation.measurements import measure, size_column
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.mirroring import mirrored, mirrored_pose
from shapeprior.io.atomic import PathLike
from shapeprior.io.sources import ScanSource
from shapeprior.io.writing import write_image, write_labels
from shapeprior.report.labels import label_titles
from shapeprior.segmenter.result import Segmentation
from shapeprior.segmenter.segmenter import Segmenter

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Segmentation):
    """`labels`, `probabilities`, `pose`, `coefficients` and `quality`, with the scan that they belong to.

    Arrays are indexed x first, like `image`. `scan` is what was given to `Model.segment`. Where
    `mirrored`, the pose places the mirror image of the model.
    """

    image: Image
    scan: Any
    mirrored: bool

    @classmethod
    def of(
        cls,
        segmenter: Segmenter,
        scan: Any,
        image: Image,
        start: LabelMap | None,
        mirror: bool,
        **options: Any,
    ) -> Result:
        with naming(scan.location if isinstance(scan, ScanSource) else "the scan"), serial_blas():
            if mirror:
                found = segmenter.segment(mirrored(image), start and mirrored(start), **options)
                found = replace(found, labels=mirrored(found.labels), pose=mirrored_pose(found.pose))
            else:
                found = segmenter.segment(image, start, **options)
        return cls(**vars(found), image=image, scan=scan, mirrored=mirror)

    @property
    def label_titles(self) -> dict[int, str]:
        return label_titles(self.label_values, self.labels.names)

    @cached_property
    def measurements(self) -> list[dict[str, Any]]:
        """The rows of measurements.csv: one for each label, ready for `pandas.DataFrame`."""
        unit, turn = self.labels.grid.unit, np.degrees(self.pose.turn).tolist()
        turn_columns = ["rotation_deg"] if len(turn) == 1 else [f"rotation_{axis}_deg" for axis in "xyz"]
        position = zip("xyz", self.pose.translation.tolist(), strict=False)
        fit = {
            **{f"position_{axis}_{unit}": length for axis, length in position},
            **dict(zip(turn_columns, turn, strict=True)),
            "scale": float(self.pose.scale),
            "mirrored": int(self.mirrored),
            **{f"mode_{mode}_sd": amount for mode, amount in enumerate(self.coefficients.tolist(), 1)},
        }
        return [row | fit for row in measure(self.image, self.labels, self.label_values, self.box)]

    def labels_like_input(self) -> Any:
        """The labels in the scan's own type and axis order: an array, or a nibabel or SimpleITK image."""
        return like_input(self.labels, self.scan)

    def save(self, path: PathLike) -> None:
        """Write the labels so that they overlay the scan, in the format of the extension."""
        write_labels(path, self.labels, like=self._source)

    def save_probability(self, path: PathLike, label: int) -> None:
        """Write one label's probability as a scan of fractions."""
        voxels = np.zeros(self.labels.grid.shape, np.float32, order="F")
        voxels[self.box] = self.box_probabilities[(0, *self.label_values).index(label)]
        write_image(path, Image(self.labels.grid, voxels), like=self._source)

    def plot(self) -> Figure:
        """The outlines on the scan; for a volume, in three planes."""
        from shapeprior.report.planes import planes
        from shapeprior.report.plots import plot_planes

        return plot_planes(planes(self.image, [self.labels], self.box), self.label_titles, self._verdict)

    @property
    def _source(self) -> ScanSource | None:
        return self.scan if isinstance(self.scan, ScanSource) else None

    @property
    def _verdict(self) -> str:
        return f"{self.quality.status}, expected Dice {self.quality.expected_dice:.2f}"

    def __repr__(self) -> str:
        grid = self.labels.grid
        unit = "mm" + "²³"[grid.ndim - 2] if grid.calibrated else "px"
        sizes = ", ".join(
            f"{self.label_titles[row['label']]} {row[size_column(grid)]:.0f} {unit}"
            for row in self.measurements
        )
        return f"Result({'; '.join([self._verdict, sizes, *self.quality.doubts])})"
