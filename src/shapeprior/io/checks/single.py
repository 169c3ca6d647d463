"""What one case shows by itself, and the figures by which it is compared with the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.sampling import bounding_box

# A piece this much smaller than its label's largest is a speck.
_SPECK = 0.01


@dataclass(frozen=True)
class Profile:
    """By label: `sizes` in the grid's unit, and how many `specks` lie apart.

    `border` is the share of the image's border that is labelled, leaving out a thick stack's end slices.
    `edge_strength` is how much more the scan changes across the outline than around it.
    """

    sizes: dict[int, float]
    specks: dict[int, int]
    border: float
    edge_strength: float | None

    @classmethod
    def of(cls, image: Image | None, labels: LabelMap) -> "Profile":
        grid = labels.grid
        box = tuple(slice(max(part.start - 2, 0), part.stop + 2) for part in bounding_box(labels.voxels))
        voxels = labels.voxels[box]
        pieces = dict(zip(labels.values, _piece_sizes(voxels, labels.values), strict=True))
        sizes = {value: counts.sum() * grid.voxel_volume for value, counts in pieces.items()}
        specks = {value: int((counts < _SPECK * counts.max()).sum()) for value, counts in pieces.items()}
        fine = np.flatnonzero(grid.spacing < 2.5 * grid.spacing.min())
        faces = [np.moveaxis(labels.voxels, axis, 0)[[0, -1]] for axis in fine]
        border = sum(map(np.count_nonzero, faces)) / sum(face.size for face in faces)
        strength = None if image is None else _edge_strength(image.voxels[(slice(None), *box)], voxels, fine)
        return cls(sizes, specks, border, strength)


def _piece_sizes(labels: np.ndarray, values: tuple[int, ...]) -> Iterator[np.ndarray]:
    """For each value, how many voxels each of its connected pieces has."""
    from scipy import ndimage

    labels = np.ascontiguousarray(labels.T)  # Files store x fastest, and ndimage is slow on that order.
    numbers, filled = np.zeros(labels.shape, np.int16), labels != 0
    numbers[filled] = np.searchsorted((0, *values), labels[filled])
    for number, own in enumerate(ndimage.find_objects(numbers), 1):
        pieces, _ = ndimage.label(numbers[own] == number, np.ones((3,) * labels.ndim))
        yield np.bincount(pieces[pieces != 0])[1:]


def _edge_strength(channels: np.ndarray, labels: np.ndarray, axes: np.ndarray) -> float | None:
    """In the channel that shows the outline best, over steps of three voxels."""
    lines = tuple(slice(None, None, 1 + size // 96) for size in labels.shape)
    ratios = []
    for channel in channels:
        across = around = 0.0
        for axis in axes:
            part = (*lines[:axis], slice(None), *lines[axis + 1 :])
            scan = np.moveaxis(np.nan_to_num(channel[part].astype(np.float32), posinf=0, neginf=0), axis, 0)
            mask = np.moveaxis(labels[part], axis, 0)
            change, outline = np.abs(scan[3:] - scan[:-3]), mask[2:-1] != mask[1:-2]
            if outline.any():
                across, around = across + change[outline].mean(), around + change.mean()
        ratios += [float(across / around)] if around else []
    return max(ratios, default=None)


def errors_of(image: Image | None, labels: LabelMap, origin: str) -> Iterator[str]:
    if not labels.values:
        yield f"{origin} is empty; outline the structure, or remove the case"
    elif labels.known is None and labels.voxels.all():
        yield f"{origin} has no background; give everything outside the structures the value 0"
    if image is not None:
        for number, channel in enumerate(image.voxels):
            if not np.fmin.reduce(channel, None) < np.fmax.reduce(channel, None):
                subject = "its scan" if image.channels == 1 else f"channel {number} of its scan"
                yield f"{subject} has one value everywhere; export it again, or remove the case"
