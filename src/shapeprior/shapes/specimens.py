"""Named configurations of landmarks, and what makes one unusable."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from shapeprior.errors import InputError
from shapeprior.shapes import kendall_space as space

MAX_LANDMARKS = 100_000
MAX_COORDINATES = 50_000_000
MISSING_RULES = ("refuse", "drop-specimens", "drop-landmarks", "estimate")


def check_size(specimens: int, landmarks: int) -> None:
    if landmarks > MAX_LANDMARKS:
        raise InputError(f"it has {landmarks:,} landmarks, and the limit is {MAX_LANDMARKS:,}; use fewer")
    if 3 * specimens * landmarks > MAX_COORDINATES:
        raise InputError(
            f"it has {specimens:,} specimens of {landmarks:,} landmarks, and the limit is "
            f"{MAX_COORDINATES // 3:,} points in all; use fewer"
        )


def some(names: Sequence[str], most: int = 8) -> str:
    """The first few of many names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@dataclass(frozen=True, eq=False)
class Specimens:
    """`points` is (specimens, landmarks, ndim), with NaN for a missing point.

    `traits` are columns of text or numbers, one value for each specimen. `cells` join the landmarks
    into a contour or mesh. `notes` tell the user what was done to the input, or looks wrong with it.
    """

    names: tuple[str, ...]
    landmarks: tuple[str, ...]
    points: np.ndarray
    traits: Mapping[str, tuple[str | float, ...]] = field(default_factory=dict)
    cells: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    @property
    def ndim(self) -> int:
        return self.points.shape[2]

    @cached_property
    def preshapes(self) -> np.ndarray:
        return space.preshape(self.points)

    @cached_property
    def mean(self) -> np.ndarray:
        return space.frechet_mean(self.preshapes)

    @cached_property
    def mirror_images(self) -> np.ndarray:
        """Which are of the rarer hand: reflecting them would halve their distance to a central specimen."""
        across = self.preshapes.mT
        central = np.linalg.svd(across @ self.mean, compute_uv=False).sum(axis=1).argmax()
        products = across @ self.preshapes[central]
        lengths = np.linalg.svd(products, compute_uv=False)
        either_hand = 1 - lengths.sum(axis=1)
        reflected = (np.linalg.det(products) < 0) & (2 * lengths[:, -1] > 3 * either_hand + 1e-12)
        return ~reflected if reflected.mean() > 0.5 else reflected

    def matching(self, landmarks: tuple[str, ...], ndim: int) -> Specimens:
        """With a model's landmarks: by name if the names are the same, and else by order."""
        if (len(landmarks), ndim) != self.points.shape[1:]:
            raise InputError(
                f"it has {len(self.landmarks)} landmarks in {self.ndim}D, but the model has "
                f"{len(landmarks)} in {ndim}D; give the same landmarks"
            )
        if landmarks == self.landmarks or set(landmarks) != set(self.landmarks):
            return replace(self, landmarks=landmarks)
        place = {name: index for index, name in enumerate(self.landmarks)}
        points = self.points[:, [place[name] for name in landmarks]]
        return replace(self, landmarks=landmarks, points=points, cells=None)

    def select(self, keep: np.ndarray) -> Specimens:
        """The specimens where `keep` is true."""
        chosen = np.flatnonzero(keep)
        traits = {column: tuple(values[i] for i in chosen) for column, values in self.traits.items()}
        names = tuple(self.names[i] for i in chosen)
        return replace(self, names=names, points=self.points[chosen], traits=traits)

    def noting(self, note: str) -> Specimens:
        return replace(self, notes=(*self.notes, note))

    def named(self, chosen: np.ndarray) -> str:
        return some([self.names[i] for i in np.flatnonzero(chosen)])

    def mirrored(self, names: Collection[str]) -> Specimens:
        """With these specimens reflected in x."""
        if not names:
            return self
        points = self.points.copy()
        points[np.isin(self.names, list(names)), :, 0] *= -1
        return replace(self, points=points)

    def usable(self, missing: str = "refuse") -> Specimens:
        """Ready for shape statistics, with missing points treated by one of MISSING_RULES."""
        if missing not in MISSING_RULES:
            raise InputError(f"there is no rule '{missing}' for missing points; use {some(MISSING_RULES)}")
        self._refuse_flawed()
        absent = np.isnan(self.points @ np.ones(self.ndim))
        specimens = self._completed(absent, missing) if absent.any() else self
        if len(specimens.landmarks) < 3:
            raise InputError(f"{len(specimens.landmarks)} landmarks have no shape; give at least three")
        if specimens is not self:
            specimens._refuse_flawed()
        return specimens

    def _refuse_flawed(self) -> None:
        across = np.ascontiguousarray(self.points.mT)
        low, high = np.fmin.reduce(across, axis=2), np.fmax.reduce(across, axis=2)
        largest = np.fmax(-low, high).max(axis=1)
        if (wild := largest > 1e100).any():
            raise InputError(f"specimen {self.named(wild)} has an infinite or huge coordinate; correct it")
        spread = (high - low).max(axis=1)
        several = np.isfinite(across[:, 0]).sum(axis=1) > 1
        if (collapsed := several & (spread <= 1e-12 * largest + 1e-100)).any():
            raise InputError(
                f"all landmarks of specimen {self.named(collapsed)} lie at one point, so it has no shape; "
                "place them again or remove the specimen"
            )

    def _completed(self, absent: np.ndarray, rule: str) -> Specimens:
        partial = absent.sum(axis=1) > 0
        landmarks = np.array(self.landmarks)
        gaps = [
            f"specimen {self.names[i]} lacks landmark {some(landmarks[absent[i]].tolist())}"
            for i in np.flatnonzero(partial)
        ]
        listed = "; ".join(gaps[:5]) + (f"; and so do {len(gaps) - 5} more" if len(gaps) > 5 else "")
        if rule == "refuse":
            raise InputError(f"{listed}. Place the points, or set --missing to {some(MISSING_RULES[1:])}")
        if rule == "drop-landmarks":
            kept = np.flatnonzero(~absent.any(axis=0))
            fewer = replace(
                self, landmarks=tuple(landmarks[kept].tolist()), points=self.points[:, kept], cells=None
            )
            return fewer.noting(f"These landmarks were left out of every specimen: {listed}.")
        if partial.all():
            raise InputError(f"no specimen is complete ({listed}); complete one, or use drop-landmarks")
        if rule == "drop-specimens":
            return self.select(~partial).noting(f"These specimens were left out: {listed}.")
        if (bare := (~absent).sum(axis=1) < 3).any():
            raise InputError(
                f"specimen {self.named(bare)} has too few points to estimate the rest; remove it"
            )
        mean, points = space.frechet_mean(space.preshape(self.points[~partial])), self.points.copy()
        for case in np.flatnonzero(partial):
            known = ~absent[case]
            points[case, ~known] = warp_through(mean[known], points[case, known], mean[~known])
        return replace(self, points=points).noting(f"These points were estimated from the mean: {listed}.")

    def __repr__(self) -> str:
        traits = f", traits {list(self.traits)}" if self.traits else ""
        return f"Specimens({len(self)} of {len(self.landmarks)} landmarks in {self.ndim}D{traits})"


def warp_through(sources: np.ndarray, targets: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`points` under the thin-plate spline that takes the landmarks of a preshape to `targets`."""
    from scipy.interpolate import RBFInterpolator

    pose, ndim = space.best_pose(sources, targets), sources.shape[1]
    # Landmarks in a line or plane leave the affine part open, so they keep the similarity alone.
    spanning = np.linalg.matrix_rank(space.centred(sources), 1e-6) == ndim
    kernel = "thin_plate_spline" if spanning and ndim == 2 else "linear"
    spline = RBFInterpolator(
        sources,
        pose.to_model(targets) - sources,
        neighbors=None if len(sources) <= 2000 else 200,
        smoothing=1e-10,
        kernel=kernel,
        degree=int(spanning),
    )
    return pose.to_world(points + spline(points))


def outliers(distances: np.ndarray) -> np.ndarray:
    """Which distances lie more than 1.5 interquartile ranges above the upper quartile."""
    lower, upper = np.quantile(distances, [0.25, 0.75])
    return distances > upper + 1.5 * (upper - lower) + 1e-9
