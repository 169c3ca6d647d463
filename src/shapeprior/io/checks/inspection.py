"""The checks that `check` lists and `train` runs first."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.geometry.case import Case
from shapeprior.geometry.image import Image
from shapeprior.io.checks.findings import Finding, TrainingSet
from shapeprior.io.checks.single import Profile, errors_of
from shapeprior.io.checks.slices import with_gaps_marked
from shapeprior.io.masks.outline import Outline, agreed
from shapeprior.wording import counted

_SIZE_RATIO = 4


@dataclass(frozen=True, eq=False)
class Draft:
    """A case as it was read. `origin` names its labels in messages; a `picture` may be grey or in colour."""

    name: str
    image: Image | None
    outline: Outline
    origin: str = "its mask"
    picture: bool = False


def inspected(
    drafts: Sequence[Draft], findings: Iterable[Finding] = (), names: Mapping[int, str] | None = None
) -> TrainingSet:
    """Give the cases one numbering, mark slices that nobody outlined, and add to the `findings` so far."""
    found, cases = list(findings), []
    coloured = sum(draft.image is not None and draft.image.channels == 3 for draft in drafts)
    in_colour = 2 * coloured >= len(drafts)
    for draft, outline in zip(drafts, agreed([draft.outline for draft in drafts], names), strict=True):
        image, outline = draft.image, _with_gaps_marked(outline)
        if in_colour and draft.picture and image is not None and image.channels == 1:
            image = Image(image.grid, np.broadcast_to(image.voxels, (3, *image.grid.shape)))
        errors = [
            Finding(draft.name, "error", text) for text in errors_of(image, outline.labels, draft.origin)
        ]
        found += errors + [Finding(draft.name, "warning", note) for note in outline.notes]
        cases += [] if errors else [Case(draft.name, image, outline.labels)]
    cases = _in_one_unit(cases)
    mismatches = list(_mismatches(cases))
    alike = [case for case in cases if case.name not in {finding.case for finding in mismatches}]
    return TrainingSet(tuple(alike)).with_findings(
        [*found, *mismatches, *_oddities(alike), *_duplicates(alike)]
    )


def _with_gaps_marked(outline: Outline) -> Outline:
    labels, gaps = with_gaps_marked(outline.labels)
    notes = (f"{gaps}; the gaps are not learned as background",) if gaps else ()
    return replace(outline, labels=labels, notes=outline.notes + notes)


def _in_one_unit(cases: list[Case]) -> list[Case]:
    """Beside pictures in pixels, a spacing of 1 is only what a converter wrote for want of one."""
    grids = [case.labels.grid for case in cases]
    if len({grid.calibrated for grid in grids}) < 2 or not all(
        np.allclose(grid.spacing, 1) for grid in grids
    ):
        return cases
    return [
        Case(case.name, case.image and replace(case.image, grid=grid), replace(case.labels, grid=grid))
        for case, grid in zip(cases, (replace(grid, calibrated=False) for grid in grids), strict=True)
    ]


def _channels(case: Case) -> str:
    return "has no scan" if case.image is None else f"has {counted(case.image.channels, 'channel')}"


_TRAITS: tuple[tuple[Callable[[Case], str], str], ...] = (
    (lambda case: f"is {case.labels.grid.ndim}D", "train 2D and 3D scans apart"),
    (_channels, "give every case the same contrasts, or save all pictures in grey"),
    (
        lambda case: "states a spacing" if case.labels.grid.calibrated else "states no spacing",
        "supply the missing one with --spacing",
    ),
)


def _mismatches(cases: Sequence[Case]) -> Iterator[Finding]:
    for trait, remedy in _TRAITS if cases else ():
        usual = Counter(map(trait, cases)).most_common(1)[0][0]
        example = next(case.name for case in cases if trait(case) == usual)
        for case in cases:
            if trait(case) != usual:
                yield Finding(case.name, "error", f"it {trait(case)}, but {example} {usual}; {remedy}")


def _oddities(cases: Sequence[Case]) -> Iterator[Finding]:
    """Warnings about cases that are unlike the rest."""
    profiles = [Profile.of(case.image, case.labels) for case in cases]
    sizes: dict[int, list[float]] = defaultdict(list)
    for case, profile in zip(cases, profiles, strict=True):
        for value, size in profile.sizes.items():
            sizes[value] += [size if case.labels.known is None else np.nan]
    strengths = [profile.edge_strength for profile in profiles if profile.edge_strength is not None]
    cut_is_rare = 2 * sum(profile.border > 0 for profile in profiles) < len(profiles)
    names = {value: name for case in cases for value, name in case.labels.names.items()}
    for case, profile in zip(cases, profiles, strict=True):
        warnings = list(_label_warnings(case, profile, sizes, names, len(cases)))
        if profile.border > 0.9:
            warnings.append("its labels cover the image's border, as if object and background were swapped")
        elif profile.border and cut_is_rare:
            warnings.append("its labels reach the edge of the image, so the structure may be cut off")
        if len(strengths) > 2 and _is_weak(profile.edge_strength, float(np.median(strengths))):
            warnings.append(
                "its outline follows the scan's edges far less than in the other cases; "
                "check that the labels belong to this scan and are not flipped or shifted"
            )
        yield from (Finding(case.name, "warning", warning) for warning in warnings)


def _is_weak(strength: float | None, usual: float) -> bool:
    """A strength of 1 is that of an outline drawn at random."""
    return strength is not None and usual > 1.25 and strength - 1 < 0.3 * (usual - 1)


def _label_warnings(
    case: Case, profile: Profile, sizes: Mapping[int, list[float]], names: Mapping[int, str], count: int
) -> Iterator[str]:
    def listed(values: list[int]) -> str:
        titles = [f"{value} ({names[value]})" if value in names else str(value) for value in values]
        return f"label{'s' * (len(values) > 1)} {', '.join(titles)}"

    if absent := [
        value for value in sorted(sizes) if value not in profile.sizes and 2 * len(sizes[value]) >= count
    ]:
        yield f"it lacks {listed(absent)}, which other cases have"
    if rare := [value for value in profile.sizes if 2 * len(sizes[value]) < count]:
        yield f"it has {listed(rare)}, which most cases lack; check that all use the same values"
    if case.labels.known is not None:
        return
    for value, size in profile.sizes.items():
        usual = np.nanmedian(sizes[value])
        if len(sizes[value]) > 2 and not 1 / _SIZE_RATIO < size / usual < _SIZE_RATIO:
            ratio = f"{size / usual:.2g} times its usual size"
            yield f"{listed([value])} is {ratio}; check the outline and the spacing"
    if specked := [value for value, specks in profile.specks.items() if specks]:
        specks = sum(profile.specks.values())
        yield f"it has {'a stray speck' if specks == 1 else f'{specks} stray specks'} of {listed(specked)}"


def _duplicates(cases: Sequence[Case]) -> Iterator[Finding]:
    seen: dict[tuple[tuple[int, ...], int], list[Case]] = defaultdict(list)
    for case in cases:
        if case.image is None:
            continue
        voxels = case.image.voxels
        if np.array_equal(voxels[0], case.labels.voxels):
            yield Finding(
                case.name, "warning", "its scan is a copy of its labels; put the scan itself in images/"
            )
        alike = seen[voxels.shape, zlib.crc32(voxels[..., voxels.shape[-1] // 2].tobytes())]
        if twin := next((o for o in alike if o.image and np.array_equal(o.image.voxels, voxels)), None):
            yield Finding(
                case.name, "warning", f"its scan is the same as that of {twin.name}, and counts twice"
            )
        alike.append(case)
