"""One specimen as its file gives it, and how specimens become one set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from shapeprior.errors import InputError
from shapeprior.shapes.specimens import Specimens, check_size, some


@dataclass(frozen=True, eq=False)
class Record:
    """`points` is (landmarks, ndim), NaN where missing. Without `landmarks`, their order names them.

    `scaled` says whether a TPS file gave a scale; other formats leave it None.
    """

    name: str
    points: np.ndarray
    landmarks: tuple[str, ...] | None = None
    traits: Mapping[str, str | float] = field(default_factory=dict)
    scaled: bool | None = None


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(1, count + 1)))


def gathered(records: Sequence[Record]) -> Specimens:
    """Match landmarks by name where every specimen names them, and else by order."""
    if not records:
        raise InputError("it holds no specimens; give a file with landmarks")
    _refuse_mixtures(records)
    if all(record.landmarks for record in records):
        orders = Counter(record.landmarks or () for record in records)
        landmarks = tuple(dict.fromkeys(name for order, _ in orders.most_common() for name in order))
        if all(name.isdecimal() and len(name) < 10 for name in landmarks):
            landmarks = tuple(sorted(landmarks, key=int))
        _refuse_strays(records, orders)
    else:
        _refuse_other_counts(records)
        named = [record.landmarks for record in records if record.landmarks]
        landmarks = named[0] if named else numbered(len(records[0].points))
    check_size(len(records), len(landmarks))
    place = {name: index for index, name in enumerate(landmarks)}
    points = np.full((len(records), len(landmarks), records[0].points.shape[1]), np.nan)
    for rows, record in zip(points, records, strict=True):
        own = record.landmarks
        by_name = own is not None and own != landmarks and set(own) <= place.keys()
        rows[[place[name] for name in own or ()] if by_name else slice(None)] = record.points
    if (unknown := np.isnan(points)).any():
        points[unknown.any(axis=2)] = np.nan
    columns = dict.fromkeys(column for record in records for column in record.traits)
    traits = {column: tuple(record.traits.get(column, "") for record in records) for column in columns}
    return Specimens(tuple(record.name for record in records), landmarks, points, traits)


def _refuse_mixtures(records: Sequence[Record]) -> None:
    if repeated := [name for name, count in Counter(r.name for r in records).items() if count > 1]:
        raise InputError(f"several specimens are named {some(repeated)}; give each its own name")
    for record in records:
        if not len(record.points):
            raise InputError(f"specimen {record.name} has no landmarks; place them or remove it")
        if record.landmarks and len(set(record.landmarks)) < len(record.landmarks):
            twice = Counter(record.landmarks).most_common(1)[0][0]
            raise InputError(
                f"specimen {record.name} has landmark {twice} more than once; remove the repeat, "
                "or tell specimens apart in a column named specimen"
            )
    flat, solid = ([r.name for r in records if r.points.shape[1] == ndim] for ndim in (2, 3))
    if flat and solid:
        raise InputError(f"specimen {some(flat, 3)} is 2D but {some(solid, 3)} is 3D; analyse them apart")
    scaled, unscaled = ([r.name for r in records if r.scaled is state] for state in (True, False))
    if scaled and unscaled:
        raise InputError(
            f"specimen {some(unscaled)} has no SCALE but {some(scaled, 3)} has one, so their sizes cannot be "
            "compared; give all a SCALE, or none"
        )


def _refuse_other_counts(records: Sequence[Record]) -> None:
    usual = Counter(len(record.points) for record in records).most_common(1)[0][0]
    if odd := [f"{r.name} has {len(r.points)}" for r in records if len(r.points) != usual]:
        raise InputError(
            f"specimen {some(odd)} landmarks, but the others have {usual}; "
            "give all the same landmarks, marking those that are missing"
        )


def _refuse_strays(records: Sequence[Record], orders: Counter[tuple[str, ...]]) -> None:
    """A landmark that a single specimen has is that specimen's fault, not everybody else's."""
    owners: Counter[str] = Counter()
    for order, count in orders.items():
        owners.update(dict.fromkeys(order, count))
    if len(records) > 2 and (strays := {name for name, count in owners.items() if count == 1}):
        record = next(r for r in records if strays.intersection(r.landmarks or ()))
        extra = [name for name in record.landmarks or () if name in strays]
        raise InputError(f"only specimen {record.name} has landmark {some(extra)}; rename or remove it")
