"""Principal modes of shape."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeprior.api.shapes.landmarks import (
    as_specimens,
    input_files,
    output_files,
    specimen_rows,
    write_shapes,
)
from shapeprior.api.sides import Patterns
from shapeprior.io.atomic import PathLike
from shapeprior.io.tables import write_table
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.specimens import Specimens, outliers
from shapeprior.shapes.tangent_pca import TangentPCA

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAVED_MODES = 100


@dataclass(frozen=True, eq=False)
class ShapePCA:
    """The Fréchet mean and the modes about it. Scores and distances are in radians."""

    specimens: Specimens
    model: TangentPCA
    inputs: tuple[Path, ...] = ()

    @property
    def mean(self) -> np.ndarray:
        """(points, ndim), of centroid size one, and oriented like the first specimen."""
        return self.model.mean

    @property
    def modes(self) -> np.ndarray:
        """(modes, points, ndim), each of length one."""
        return self.model.modes

    @property
    def percent_variance(self) -> np.ndarray:
        return self.model.percent_variance

    @cached_property
    def scores(self) -> np.ndarray:
        """(specimens, modes)."""
        return self.model.project(self.specimens.points) * self.model.deviations

    @cached_property
    def distance_to_mean(self) -> np.ndarray:
        return space.distance(self.mean, self.specimens.preshapes)

    @property
    def centroid_sizes(self) -> np.ndarray:
        return space.centroid_size(self.specimens.points)

    @property
    def outliers(self) -> list[str]:
        """Specimens more than 1.5 interquartile ranges above the upper quartile of distance to the mean."""
        return [self.specimens.names[index] for index in np.flatnonzero(outliers(self.distance_to_mean))]

    def project(self, landmarks: Any) -> np.ndarray:
        """The (specimens, modes) scores of other specimens."""
        others = as_specimens(landmarks, least=1).matching(self.specimens.landmarks, self.specimens.ndim)
        return self.model.project(others.points) * self.model.deviations

    def summary(self) -> dict[str, Any]:
        """Plain lists, as `shapes pca --json` prints them."""
        return {
            "percent_variance": self.percent_variance.tolist(),
            "mean": self.mean.tolist(),
            "distance_to_mean": self.distance_to_mean.tolist(),
            "centroid_size": self.centroid_sizes.tolist(),
            "specimens": list(self.specimens.names),
            "outliers": self.outliers,
            "notes": list(self.specimens.notes),
        }

    def variance_rows(self) -> list[dict[str, Any]]:
        columns = (
            self.model.deviations.tolist(),
            self.percent_variance.tolist(),
            self.percent_variance.cumsum().tolist(),
        )
        return [
            {
                "mode": mode,
                "standard_deviation": deviation,
                "percent_variance": share,
                "cumulative_percent": total,
            }
            for mode, (deviation, share, total) in enumerate(zip(*columns, strict=True), 1)
        ]

    def score_rows(self, modes: int = SAVED_MODES) -> list[dict[str, Any]]:
        return specimen_rows(
            self.specimens,
            {
                "centroid_size": self.centroid_sizes,
                "distance_to_mean": self.distance_to_mean,
                "outlier": np.where(outliers(self.distance_to_mean), "yes", "no"),
                "mirror_image": np.where(self.specimens.mirror_images, "yes", "no"),
                **{f"pc{mode}": scores for mode, scores in enumerate(self.scores.T[:modes], 1)},
            },
        )

    def save(self, folder: PathLike) -> None:
        """Write the mean, modes, variances, scores and a page into a folder."""
        from shapeprior.report.shapes import write_modes_page

        names = "mean.csv", "modes.csv", "variance.csv", "scores.csv", "report.html"
        mean, modes, variance, scores, page = output_files(folder, names, self.inputs)
        write_shapes(mean, self.specimens, ["mean"], self.mean[np.newaxis])
        saved = self.modes[:SAVED_MODES]
        write_shapes(modes, self.specimens, [f"pc{mode + 1}" for mode in range(len(saved))], saved)
        write_table(variance, self.variance_rows())
        write_table(scores, self.score_rows())
        write_modes_page(page, "Modes of shape", self.specimens, self.model, self.scores, self.score_rows(3))

    def plot(self, modes: int = 3) -> Figure:
        """The first two scores, and the first modes at two standard deviations."""
        from shapeprior.report.shapes_plots import plot_changes

        tangents = self.model.tangent(2 * np.eye(self.model.mode_count)[:modes])
        changes = {
            f"pc{n + 1}, {self.percent_variance[n]:.1f}%, +2 SD": each for n, each in enumerate(tangents)
        }
        return plot_changes(
            self.specimens, self.model.first_scores(self.specimens.points), self.mean, changes
        )

    def __repr__(self) -> str:
        shares = ", ".join(f"{share:.1f}%" for share in self.percent_variance[:3])
        return f"ShapePCA({self.specimens}, first modes {shares}, {len(self.outliers)} outliers)"


def shape_pca(
    landmarks: Any, *, missing: str = "refuse", mirror: Patterns = None, table: PathLike | None = None
) -> ShapePCA:
    """Riemannian PCA of landmarks in any form that `read_landmarks` takes.

    `missing` is the rule for missing points, `mirror` holds patterns of names to reflect first, and
    `table` is a CSV file with further columns for each specimen.
    """
    specimens = as_specimens(landmarks, missing, mirror, table)
    model = TangentPCA.about(specimens.mean, specimens.preshapes)
    if not model.mode_count:
        specimens = specimens.noting("All specimens have the same shape, so there are no modes.")
    return ShapePCA(specimens, model, input_files(landmarks, table))
