"""DICOM segmentations (SEG) and RT structure sets as labels, by name."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.io.damage import reading
from shapeprior.io.dicom.headers import KIND, Frame, Header, read_header
from shapeprior.io.dicom.pixels import decode_frames
from shapeprior.io.dicom.stacking import lattice, normal_of
from shapeprior.io.formats.planes import flattened
from shapeprior.io.limits import check_size
from shapeprior.io.masks.outline import Outline, from_structures
from shapeprior.io.regridding import extent


class _Patch(NamedTuple):
    """A flat piece of a structure: world points around it, and a test of voxel indices in its plane.

    `cover(axis, indices)` gives 0 outside, 1 inside and 2 on the edge, for (..., 3) indices.
    """

    points: np.ndarray
    cover: Callable[[int, np.ndarray], np.ndarray]


def read_dicom_outline(path: Path, grid: Grid | None, levels: np.ndarray | None = None) -> Outline:
    """On the scan's `grid`. Without one, a segmentation gets a grid that spans its frames.

    `levels` are where the slices of a resampled series lay along the grid's last axis.
    """
    header = read_header(path)
    with reading(path, KIND):
        if header.modality == "SEG":
            volume = grid if grid is not None and grid.ndim == 3 else _own_grid(header)
            structures = _segments(header, volume)
        elif header.modality == "RTSTRUCT" and grid is not None and grid.ndim == 3:
            volume, structures = grid, _contoured(path, grid)
        elif header.modality == "RTSTRUCT":
            raise InputError("an RT structure set has no grid of its own; give it together with its 3D scan")
        else:
            raise InputError("it is DICOM, but no segmentation (SEG) or RT structure set; give one of those")
        flat, drawn = flattened(volume), list(structures)
        masks = (
            (name, n, _filled(patches, volume, levels, name).reshape(flat.shape))
            for name, n, patches in drawn
        )
        outline = from_structures(flat, masks)
        points = [patch.points for *_, patches in drawn for patch in patches]
        if points and not outline.labels.values:
            raise InputError(
                f"the outlines cover {extent(np.vstack(points))} but the scan covers "
                f"{extent(volume.corners())}; give the scan that they were drawn on"
            )
        return outline


def outline_names(path: Path) -> dict[int, str] | None:
    """The structures of a segmentation or a structure set by number, and None for any other file."""
    if read_header(path).modality not in ("SEG", "RTSTRUCT"):
        return None
    with reading(path, KIND):
        return _names(pydicom.dcmread(path, force=True, stop_before_pixels=True))


def _names(dataset: pydicom.Dataset) -> dict[int, str]:
    if dataset.Modality == "SEG":
        named = [(item.SegmentNumber, item.get("SegmentLabel")) for item in dataset.SegmentSequence]
        named = [(number, name) for number, name in named if number]  # 0 is a label map's background
    else:
        named = [(item.ROINumber, item.get("ROIName")) for item in dataset.StructureSetROISequence]
    return {int(number): str(name or f"structure {number}") for number, name in named}


def _own_grid(header: Header) -> Grid:
    if not (header.frames and header.is_placed):
        raise InputError("its frames have no positions; export it with its scan's geometry")
    first, normal = header.frames[0], normal_of(header.frames[0])
    positions = np.array([frame.position for frame in header.frames])
    heights = positions @ normal
    start, span = positions[heights.argmin()], positions[heights.argmax()] - positions[heights.argmin()]
    gaps = np.diff(np.unique(heights.round(2)))
    steps = round(np.ptp(heights) / min(gaps.min(), first.slice_step or np.inf)) if len(gaps) else 0
    check_size((*header.size, steps + 1))
    return lattice(header.size, first, start, span / steps if steps else normal, steps + 1)


def _segments(header: Header, grid: Grid) -> Iterator[tuple[str, int, list[_Patch]]]:
    dataset = pydicom.dcmread(header.path, force=True, stop_before_pixels=True)
    fractional = dataset.SegmentationType == "FRACTIONAL"
    half = dataset.MaximumFractionalValue / 2 if fractional else 0
    patches = defaultdict(list)

    def collect(index: int, pixels: np.ndarray) -> None:
        frame = header.frames[index]
        if dataset.SegmentationType == "LABELMAP":
            parts = [(int(number), pixels == number) for number in np.unique(pixels) if number]
        else:
            parts = [(frame.segment or 1, pixels > half)]
        for number, mask in parts:
            if mask.any():
                patches[number].append(_frame_patch(frame, mask.T, grid))

    decode_frames(header, collect)
    for number, name in _names(dataset).items():
        yield name, number, patches[number]


def _frame_patch(frame: Frame, mask: np.ndarray, grid: Grid) -> _Patch:
    xs, ys = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    # A border of background, which everything further out is clipped to.
    cropped = np.pad(mask[xs[0] : xs[-1] + 1, ys[0] : ys[-1] + 1], 1)
    origin = frame.position + frame.axes @ (xs[0] - 1, ys[0] - 1)
    last = np.array(cropped.shape) - 1

    def cover(axis: int, indices: np.ndarray) -> np.ndarray:
        pixels = (grid.to_world(indices) - origin) @ np.linalg.pinv(frame.axes).T
        return cropped[tuple(np.moveaxis(np.clip(np.rint(pixels).astype(int), 0, last), -1, 0))]

    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (last - 1) + 0.5
    return _Patch(origin + corners @ frame.axes.T, cover)


def _contoured(path: Path, grid: Grid) -> Iterator[tuple[str, int, list[_Patch]]]:
    """Regions that have closed contours. Points and open lines, such as an isocentre, outline nothing."""
    dataset = pydicom.dcmread(path, force=True)
    names = _names(dataset)
    contours: Any = dataset.get_item("ROIContourSequence")
    if contours.is_raw and len(contours.value or b"") < contours.length:
        raise EOFError("it ends within its contours")
    for region in dataset.ROIContourSequence:
        number, patches = int(region.ReferencedROINumber), []
        for contour in region.get("ContourSequence", ()):
            points = _contour_points(contour)
            if contour.ContourGeometricType.replace("_", "").startswith("CLOSEDPLANAR") and len(points) > 2:
                patches.append(_Patch(points, partial(_polygon_cover, grid.to_index(points))))
        if patches:
            yield names[number], number, patches


def _contour_points(contour: pydicom.Dataset) -> np.ndarray:
    """Converted in one step, as pydicom makes an object of each number, and leaves long lists as bytes."""
    data = contour.get_item("ContourData").value or b""
    numbers = data.rstrip(b"\0 ").split(b"\\") if isinstance(data, bytes) else data
    return np.array(numbers if data else [], float).reshape(-1, 3)


def _polygon_cover(vertices: np.ndarray, axis: int, indices: np.ndarray) -> np.ndarray:
    import shapely

    # Rounded, so that a contour drawn through voxel centres passes through them exactly.
    polygon = shapely.Polygon(np.delete(vertices, axis, 1).round(2))
    shapely.prepare(polygon)
    x, y = np.moveaxis(np.delete(indices, axis, -1), -1, 0)
    return 2 * shapely.intersects_xy(polygon, x, y) - shapely.contains_xy(polygon, x, y)


def _filled(patches: list[_Patch], grid: Grid, levels: np.ndarray | None, name: str) -> np.ndarray:
    """Each slice takes the nearest plane's patches, combined by the even-odd rule, which keeps holes."""
    mask = np.zeros(grid.shape, bool, order="F")
    if not patches:
        return mask
    outlines = [grid.to_index(patch.points) for patch in patches]
    thickness = np.max([np.ptp(outline, axis=0) for outline in outlines], axis=0)
    axis = int(thickness.argmin())
    if thickness[axis] > 0.5:
        raise InputError(f"{name} is not drawn in the scan's slices; check that it belongs to this scan")
    planes = _merged(np.array([outline[:, axis].mean() for outline in outlines]))
    for level in range(grid.shape[axis]):
        drawn_at = level if levels is None or axis != 2 else levels[np.abs(levels - level).argmin()]
        plane = planes[np.abs(planes - drawn_at).argmin()]
        if abs(plane - drawn_at) <= 0.5:
            members = np.flatnonzero(planes == plane)
            _paint(mask, axis, level, [(outlines[member], patches[member]) for member in members])
    return mask


def _merged(heights: np.ndarray) -> np.ndarray:
    """Heights that differ only by rounding, made equal."""
    ordered = np.sort(heights)
    starts = ordered[np.r_[True, np.diff(ordered) > 0.05]]
    return starts[np.searchsorted(starts, heights, side="right") - 1]


def _paint(mask: np.ndarray, axis: int, level: int, pieces: list[tuple[np.ndarray, _Patch]]) -> None:
    edges = []
    for outline, patch in pieces:
        low = np.maximum(np.floor(outline.min(0)), 0).astype(int)
        high = np.maximum(np.minimum(np.ceil(outline.max(0)) + 1, mask.shape), low).astype(int)
        low[axis], high[axis] = level, level + 1
        box = tuple(map(slice, low, high))
        indices = np.moveaxis(np.mgrid[box], 0, -1).astype(float)
        indices[..., axis] = outline[:, axis].mean()
        cover = patch.cover(axis, indices)
        mask[box] ^= cover == 1
        edges.append((box, cover == 2))
    for box, edge in edges:
        mask[box] |= edge
