"""One case's labels as its files gave them, and one numbering for several cases."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.io.limits import check_label_count
from shapeprior.io.masks.colours import colour_name

_WHITES = {1, 255, 65535}


@dataclass(frozen=True, eq=False)
class Outline:
    """`named` labels are identified by their names, and their values are open to change.

    `palette` gives the colour value of each palette index that is used. `notes` are for the user.
    """

    labels: LabelMap
    named: bool = False
    palette: Mapping[int, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def from_structures(grid: Grid, structures: Iterable[tuple[str, int | None, np.ndarray]]) -> Outline:
    """Merge (name, the file's own value, mask) into one map. Where they overlap, the smaller one wins.

    Values are kept if they are all given and distinct; otherwise names are numbered alphabetically.
    """
    voxels_of: dict[str, np.ndarray] = {}
    values: dict[str, int | None] = {}
    for name, value, mask in structures:
        indices = np.flatnonzero(mask.ravel(order="F"))
        voxels_of[name] = np.union1d(voxels_of[name], indices) if name in voxels_of else indices
        values.setdefault(name, value)
        check_label_count(len(values))
    numbering = {name: value for name, value in values.items() if value}
    if len(set(numbering.values())) < len(values):
        numbering = _alphabetical(values)
    names = {value: name for name, value in sorted(numbering.items(), key=lambda item: item[1])}
    flat = np.zeros(np.prod(grid.shape), np.min_scalar_type(max(names, default=0)))
    notes = []
    for name in sorted(voxels_of, key=lambda name: (-len(voxels_of[name]), name)):
        for value, count in zip(*np.unique(flat[voxels_of[name]], return_counts=True), strict=True):
            if value:
                notes.append(
                    f"{name} and {names[value]} overlap in {count:,} voxels, which go to the smaller, {name}"
                )
        flat[voxels_of[name]] = numbering[name]
    return Outline(LabelMap(grid, flat.reshape(grid.shape, order="F"), names), named=True, notes=tuple(notes))


def agreed(outlines: Sequence[Outline], declared: Mapping[int, str] | None = None) -> list[Outline]:
    """Give each structure the same value in every case. `declared` are names that the user gave to values."""
    outlines = _agree_on_names(_agree_on_palettes(outlines), declared or {})
    named = []
    for outline in _agree_on_white(outlines):
        colours = {value: name for value in outline.labels.values if (name := colour_name(value))}
        if names := {**colours, **outline.labels.names, **(declared or {})}:
            outline = _with_names(outline, names)
        named.append(outline)
    return named


def _with_names(outline: Outline, names: Mapping[int, str]) -> Outline:
    return (
        outline
        if names == outline.labels.names
        else replace(outline, labels=replace(outline.labels, names=names))
    )


def _alphabetical(names: Iterable[str], first: int = 1) -> dict[str, int]:
    return {
        name: value for value, name in enumerate(sorted(set(names), key=lambda n: (n.casefold(), n)), first)
    }


def _renumbered(outline: Outline, new: Mapping[int, int], note: str | None = None) -> Outline:
    """`new` covers every value that occurs."""
    if all(old == value for old, value in new.items()):
        return outline
    labels, table = outline.labels, {0: 0, **new}
    old = np.array(sorted(table))
    targets = np.array([table[value] for value in old], np.min_scalar_type(max(table.values())))
    voxels = np.full_like(labels.voxels, table[0], targets.dtype)
    inside = labels.voxels != 0
    voxels[inside] = targets[np.searchsorted(old, labels.voxels[inside])]
    names = {table[value]: name for value, name in labels.names.items() if value in table}
    notes = outline.notes + ((note,) if note else ())
    return replace(outline, labels=replace(labels, voxels=voxels, names=names), palette={}, notes=notes)


def _agree_on_palettes(outlines: Sequence[Outline]) -> list[Outline]:
    """Indices are the labels, unless cases order their palettes differently or others give the colours."""
    if not any(outline.palette for outline in outlines):
        return list(outlines)
    pairs = {pair for outline in outlines for pair in outline.palette.items()}
    indices, colours = {index for index, _ in pairs}, {colour for _, colour in pairs}
    plain = {value for outline in outlines if not outline.palette for value in outline.labels.values}
    # A program that keeps no colours may show several indices alike; only the indices tell those apart.
    if any(len(set(outline.palette.values())) < len(outline.palette) for outline in outlines):
        return list(outlines)
    reordered = len(pairs) > len(colours) or any(index and not colour for index, colour in pairs)
    if reordered or len(plain & colours) > len(plain & indices):
        return [_renumbered(outline, outline.palette) if outline.palette else outline for outline in outlines]
    return list(outlines)


def _agree_on_names(outlines: Sequence[Outline], declared: Mapping[int, str]) -> list[Outline]:
    """Structures known by name keep their values if all cases agree on them, and are renumbered if not."""
    spelling: dict[str, str] = {}
    pairs = set()
    for names in (declared, *(outline.labels.names for outline in outlines if outline.named)):
        pairs |= {(value, spelling.setdefault(_key(name), name)) for value, name in names.items()}
    numbering = {name: value for value, name in pairs}
    if not len(pairs) == len(numbering) == len(set(numbering.values())):
        given = {spelling[_key(name)]: value for value, name in declared.items()}
        numbering = given | _alphabetical(set(numbering) - set(given), max(declared, default=0) + 1)
    result = []
    for outline in outlines:
        if outline.named:
            new = {value: numbering[spelling[_key(name)]] for value, name in outline.labels.names.items()}
            names = {new[value]: spelling[_key(name)] for value, name in outline.labels.names.items()}
            outline = _with_names(_renumbered(outline, new), names)
        result.append(outline)
    return result


def _key(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())


def _agree_on_white(outlines: Sequence[Outline]) -> list[Outline]:
    """One object that some programs saved as 1 and others as 255."""
    counts = Counter(outline.labels.values for outline in outlines if outline.labels.values)
    if len(counts) < 2 or not all(len(values) == 1 and values[0] in _WHITES for values in counts):
        return list(outlines)
    (usual,) = counts.most_common(1)[0][0]
    return [
        _renumbered(
            o, dict.fromkeys(o.labels.values, usual), f"its object is read as {usual}, as in the other cases"
        )
        for o in outlines
    ]
