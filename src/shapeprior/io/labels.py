"""Finding and reading label files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError, naming
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io.atomic import PathLike
from shapeprior.io.folders import entries, plain_name, subfolder
from shapeprior.io.formats.planes import flattened
from shapeprior.io.formats.registry import case_name, format_of
from shapeprior.io.formats.stored import Stored
from shapeprior.io.masks.colours import colour_values
from shapeprior.io.masks.outline import Outline, agreed, from_structures
from shapeprior.io.masks.values import whole_labels
from shapeprior.io.opening import is_dicom, open_file
from shapeprior.io.regridding import on_grid, reordered
from shapeprior.io.sources import ScanSource

_MASK_ENDING = re.compile(r"[-_. ](masks?|labels?|seg|segmentation|gt)$", re.IGNORECASE)


def label_candidates(folder: PathLike) -> dict[str, list[Path]]:
    """The label files, and the folders with one mask per structure, that go by each case name."""
    files, subfolders = entries(Path(folder))
    found = defaultdict(list)
    for path in (*filter(_is_mask, files), *subfolders):
        found[plain_name(path.name if path in subfolders else case_name(path))].append(path)
    return dict(sorted(found.items()))


def under_case_names(masks: Mapping[str, list[Path]], cases: Collection[str]) -> dict[str, list[Path]]:
    """A mask without a case of exactly its name may differ in letter case, or end in a word like _mask."""
    unpaired = {name.casefold(): name for name in cases if name not in masks}
    paired: dict[str, list[Path]] = {}
    for name, paths in masks.items():
        if name not in cases:
            name = unpaired.get(name.casefold()) or unpaired.get(_MASK_ENDING.sub("", name).casefold(), name)
        paired.setdefault(name, []).extend(paths)
    return paired


def only_candidate(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise InputError(f"{paths[0]} and {paths[1].name} are labels of one case; remove or rename one")
    return paths[0]


def find_labels(folder: PathLike, cases: Collection[str] = ()) -> dict[str, Path]:
    """Each label file or folder, by the name of one of `cases` or else its own.

    A single file is its own only case, and a training or output folder stands for its `labels/`.
    """
    folder = Path(folder)
    if folder.is_file():
        masks = {plain_name(case_name(folder)): [folder]}
    else:
        masks = label_candidates(subfolder(folder, "labels") or folder)
    found = {name: only_candidate(paths) for name, paths in under_case_names(masks, cases).items()}
    if not found:
        raise InputError(f"{folder} holds no label files; give the folder that does")
    return found


def read_labels(path: PathLike, grid: Grid | None = None, threshold: float | None = None) -> LabelMap:
    """Read a label file, or a folder with one mask per structure.

    With `grid`, the labels are put on that scan's grid. `threshold` cuts a mask with soft edges.
    """
    return agreed([read_outline(Path(path), grid, threshold)])[0].labels


def read_if_labels(source: ScanSource, image: Image) -> LabelMap | None:
    """The labels in a file that was read as `image`, if it has few values and they lie in regions."""
    lines = image.voxels[
        (slice(None), slice(None), *(slice(None, None, 1 + n // 32) for n in image.grid.shape[1:]))
    ]
    steps = (lines[:, 1:] != lines[:, :-1])[lines[:, 1:] != lines.min()]
    if len(source.paths) > 1 or np.count_nonzero(steps) > 0.5 * steps.size + 8:
        return None
    try:
        return read_labels(source.paths[0])
    except InputError:
        return None


def label_counts(labels: LabelMap) -> dict[int, int]:
    """How many voxels each label has."""
    flat = labels.voxels.ravel(order="K")
    return dict(zip(*(part.tolist() for part in np.unique(flat[flat != 0], return_counts=True)), strict=True))


def read_outline(
    path: Path, grid: Grid | None = None, threshold: float | None = None, levels: np.ndarray | None = None
) -> Outline:
    """As `read_labels`, with what is needed to agree with other cases, and with notes for the user.

    `levels` are the scan's `resampled_from()`.
    """
    with naming(path):
        if path.is_dir():
            return _from_folder(path, grid, threshold, levels)
        if is_dicom(path):
            from shapeprior.io.dicom.outlines import read_dicom_outline

            outline = read_dicom_outline(path, grid, levels)
        else:
            outline = from_stored(open_file(path), threshold)
        return outline if grid is None else placed(outline, grid)


def placed(outline: Outline, grid: Grid) -> Outline:
    """An outline on its scan's grid, with a note if that took more than reordering."""
    own, notes = outline.labels.grid, outline.notes
    labels = on_grid(outline.labels, grid)
    if (
        reordered(outline.labels.voxels, own, grid) is None
        and abs(own.voxel_volume / grid.voxel_volume - 1) > 0.01
    ):
        notes += (f"its labels are on {own}, and are resampled to the scan's {grid}",)
    return replace(outline, labels=labels, notes=notes)


def from_stored(stored: Stored, threshold: float | None = None) -> Outline:
    grid = flattened(stored.grid)
    if stored.channels > 1 and stored.meaning != "colour" and not stored.segments:
        raise InputError(
            f"it has {stored.channels} volumes; save one label map, or a folder with one mask per structure"
        )
    voxels = stored.load().reshape(-1, *grid.shape)
    if stored.segments:
        masks = ((part.name, part.value, voxels[part.layer] == part.value) for part in stored.segments)
        return from_structures(grid, masks)
    if stored.palette is not None:
        return _from_palette(grid, voxels[0], stored.palette, threshold)
    values = colour_values(voxels) if stored.meaning == "colour" else voxels[0]
    if stored.meaning == "colour" and len(voxels) >= 3:
        values = _without_white_paper(values)
    return Outline(LabelMap(grid, whole_labels(values, threshold), stored.names))


def _without_white_paper(values: np.ndarray) -> np.ndarray:
    """Colours drawn on white, with no black anywhere: white is the background."""
    return np.where(values == 255, 0, values) if values.all() and values.max() > 2**16 else values


def _from_palette(grid: Grid, indices: np.ndarray, palette: np.ndarray, threshold: float | None) -> Outline:
    used = np.flatnonzero(np.bincount(indices.ravel(order="K"), minlength=1))
    colours = np.zeros(len(palette), np.int32)
    colours[used] = _without_white_paper(colour_values(palette[used].T))
    if threshold is not None and len(used) > 2:
        return Outline(LabelMap(grid, whole_labels(colours[indices], threshold)))
    if len(used) > 4:
        whole_labels(colours[indices])  # soft edges show in the colours, whatever their indices are
    return Outline(LabelMap(grid, indices), palette={int(index): int(colours[index]) for index in used})


def _is_mask(path: Path) -> bool:
    return format_of(path) is not None or (path.is_file() and is_dicom(path))


def _structure_name(path: Path) -> str:
    """A mask's name, without its case's name at either end."""
    case = re.escape(plain_name(path.parent.name))
    return re.sub(rf"^{case}([-_. ]+|$)|[-_. ]+{case}$", "", plain_name(case_name(path))) or "structure"


def _from_folder(
    folder: Path, grid: Grid | None, threshold: float | None, levels: np.ndarray | None
) -> Outline:
    files, subfolders = entries(folder)
    masks = [path for path in files if _is_mask(path)]
    if not masks and len(subfolders) == 1 and not subfolders[0].is_symlink():
        return _from_folder(subfolders[0], grid, threshold, levels)
    if not masks:
        raise InputError("it holds no masks; put one file per structure there")
    first = read_outline(masks[0], grid, threshold, levels)
    if len(masks) == 1 and (first.named or len(first.labels.values) > 1):
        return first
    notes: list[str] = []

    def structures() -> Iterator[tuple[str, None, np.ndarray]]:
        for path in masks:
            (outline,) = agreed(
                [first if path == masks[0] else read_outline(path, first.labels.grid, threshold, levels)]
            )
            labels = outline.labels
            notes.extend(outline.notes)
            if outline.named and (len(labels.names) > 1 or is_dicom(path)):
                yield from ((name, None, labels.voxels == value) for value, name in labels.names.items())
            elif len(labels.values) > 1:
                raise InputError(
                    f"{path} has {len(labels.values)} labels; give each structure a file of its own"
                )
            else:
                yield _structure_name(path), None, labels.voxels != 0

    merged = from_structures(first.labels.grid, structures())
    return replace(merged, notes=(*dict.fromkeys(notes), *merged.notes))
