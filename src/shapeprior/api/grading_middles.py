"""Straightened middles, and synthetic ones."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from shapeprior.api.inputs import as_image, as_labels, is_path
from shapeprior.carcass.straightening import Straightening, plan_straightening
from shapeprior.errors import InputError, naming
from shapeprior.io.atomic import PathLike, refuse_overwriting
from shapeprior.io.channels import Spacing
from shapeprior.io.formats.registry import suffix_of
from shapeprior.io.scans import find_scan
from shapeprior.io.tables import write_table
from shapeprior.io.writing import output_format, write_image, write_labels
from shapeprior.phantoms.middle import MiddlePhantom, make_middle
from shapeprior.progress import Progress, silent


def straighten(scan: Any, *, reference: int | None = None, spacing: Spacing = None) -> Straightening:
    """Undo a middle's sag. The result has the straightened `image`, and moves labels `forward` and `back`.

    `reference` is the index of a slice without sag; by default the one that curls up the most.
    """
    with naming(scan) if is_path(scan) else nullcontext():
        return plan_straightening(as_image(scan, spacing, channels=1), reference)


def write_straightened(
    scan: PathLike,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    back: PathLike | None = None,
    reference: int | None = None,
    spacing: Spacing = None,
) -> list[Path]:
    """Write the straightened scan, and its `labels` beside it; or else the labels `back` on the scan."""
    if labels is not None and back is not None:
        raise InputError("--labels moves labels onto the straightened scan and --back off it; give only one")
    out, source = Path(out), find_scan(scan, 1)
    output_format(out)
    suffix = suffix_of(out)
    written = [out] if labels is None else [out, out.with_name(f"{out.name[: -len(suffix)]}_labels{suffix}")]
    for path in written:
        refuse_overwriting(path, [*source.paths, *filter(None, (labels, back))])
    with naming(scan):
        plan = plan_straightening(source.read(spacing), reference)
    if back is not None:
        write_labels(out, plan.back(as_labels(back, plan.grid)), like=source)
        return written
    like = source if plan.grid.matches(plan.source) else None
    if labels is not None:
        write_labels(written[1], plan.forward(as_labels(labels, plan.source)), like=like)
    write_image(out, plan.image, like=like)
    return written


def phantom(seed: int = 0, **traits: Any) -> MiddlePhantom:
    """A synthetic middle: its `image`, its five `muscles`, and its true measures, `truth` and `slices`.

    The traits are `slices`, `spacing` (mm, x first), `matrix`, `size`, `fat` (mm), `sag` (0 to 1),
    `noise` (HU), `drift` (HU) and `board`. Size, fat, sag, noise and drift vary with the seed unless given.
    """
    return make_middle(seed, **traits)


def write_phantoms(out: PathLike, seeds: Sequence[int], progress: Progress = silent, **traits: Any) -> None:
    """Write `images/`, `labels/` and `truth.csv`, with the traits of `phantom`, to a folder without them."""
    out = Path(out)
    for taken in (out / name for name in ("images", "labels", "truth.csv")):
        if taken.is_file() or any(taken.glob("*")):
            raise InputError(f"{taken} exists already; choose another folder for the phantoms")
    rows = []
    for seed in seeds:
        made, name = make_middle(seed, **traits), f"middle_{seed:03d}"
        write_image(out / "images" / f"{name}.nii.gz", made.image)
        write_labels(out / "labels" / f"{name}.nii.gz", made.muscles)
        rows.append({"case": name, **made.truth})
        progress("making phantoms", len(rows), len(seeds))
    write_table(out / "truth.csv", rows, digits=6)
