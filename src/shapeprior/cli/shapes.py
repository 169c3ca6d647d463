"""`shapeprior shapes`: statistics on landmarks, and landmarks from masks."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from shapeprior.cli.console import AsJson, OutFolder, Seed, Spacing, numbers, print_table, progress_bars, say

app = typer.Typer(help="Shape statistics on landmarks, and landmarks from masks.", no_args_is_help=True)

_RULES = "refuse|drop-specimens|drop-landmarks|estimate"
Landmarks = Annotated[
    list[Path],
    typer.Argument(
        metavar="LANDMARKS...", help="CSV, TPS, .fcsv, .mrk.json or .pts files, or folders of them."
    ),
]
MaybeOut = Annotated[
    Path | None, typer.Option("--out", "-o", metavar="OUT", help="The folder for the results.")
]
Missing = Annotated[str, typer.Option(metavar=_RULES, help="What to do about missing points.")]
Mirror = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Reflect specimens whose names match, such as '*_right'."),
]
Table = Annotated[
    Path | None, typer.Option(metavar="CSV", help="Further columns, with a row for each specimen.")
]
Adjust = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Allow for this column, or size, first.")
]
Permutations = Annotated[int, typer.Option(min=1, metavar="N", help="The least p-value is 1/(N+1).")]
Threshold = Annotated[float | None, typer.Option(help="Masks are the voxels at or above this value.")]


@app.command()
def pca(
    landmarks: Landmarks,
    out: MaybeOut = None,
    as_json: AsJson = False,
    table: Table = None,
    missing: Missing = "refuse",
    mirror: Mirror = None,
) -> None:
    """The mean shape, modes of variation, scores and outliers."""
    from shapeprior.api.shapes.pca import shape_pca

    result = shape_pca(landmarks, missing=missing, mirror=mirror, table=table)
    _finish(result, result.specimens.notes, out)
    if as_json:
        print(json.dumps(result.summary()))
    else:
        print_table(result.variance_rows()[:10])
        print("outliers:", ", ".join(result.outliers) or "none")


@app.command()
def dictionary(
    landmarks: Landmarks,
    out: OutFolder,
    atoms: Annotated[
        int | None, typer.Option(min=1, help="By default a third of the specimens, up to 16.")
    ] = None,
    active: Annotated[int | None, typer.Option(min=1, help="Atoms in each code; by default 4.")] = None,
    model: Annotated[Path | None, typer.Option(help="Code in this earlier dictionary.model.")] = None,
    missing: Missing = "refuse",
    mirror: Mirror = None,
) -> None:
    """Describe each shape as a blend of a few learned ones."""
    from shapeprior.api.shapes.dictionary import shape_dictionary

    with progress_bars() as progress:
        result = shape_dictionary(
            landmarks, atoms, active, model=model, missing=missing, mirror=mirror, progress=progress
        )
    _finish(result, result.specimens.notes, out)
    print(f"{result.model}: mean error {result.errors.mean():.4f} radians")


@app.command()
def correspond(
    labels: Annotated[list[Path], typer.Argument(metavar="LABELS...", help="Masks, or folders of them.")],
    out: OutFolder,
    points: Annotated[
        int | None, typer.Option(metavar="K", help="By default 128 in 2D and 1024 in 3D.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Use the points of this earlier correspondence.model.")
    ] = None,
    meshes: Annotated[
        str | None, typer.Option(metavar="ply|stl", help="Also write each case's mesh.")
    ] = None,
    spacing: Spacing = None,
    threshold: Threshold = None,
    mirror: Mirror = None,
) -> None:
    """Put the same landmarks on every mask."""
    from shapeprior.api.shapes.correspondence import correspond

    with progress_bars() as progress:
        result = correspond(
            labels,
            points,
            model=model,
            spacing=numbers(spacing),
            threshold=threshold,
            mirror=mirror,
            progress=progress,
        )
    doubts = [f"check {case['case']}: {case['message']}" for case in result.cases if case["message"]]
    _finish(result, [*result.specimens.notes, *doubts], out, meshes=meshes)
    print(f"{result.points.shape[1]} points on each of {len(result.cases)} cases, in {result.unit}")


@app.command()
def compare(
    landmarks: Landmarks,
    out: OutFolder,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="By default `group`, or else the files or folders given."),
    ] = None,
    table: Table = None,
    adjust: Adjust = None,
    permutations: Permutations = 9999,
    seed: Seed = 0,
    as_json: AsJson = False,
    missing: Missing = "refuse",
    mirror: Mirror = None,
) -> None:
    """Test whether groups differ in mean shape, and show where."""
    from shapeprior.api.shapes.effects import compare_shapes

    result = compare_shapes(
        landmarks,
        by,
        table=table,
        adjust=adjust or (),
        permutations=permutations,
        seed=seed,
        missing=missing,
        mirror=mirror,
    )
    _finish(result, result.specimens.notes, out)
    _print_tests(result.tests, as_json)


@app.command()
def regress(
    landmarks: Landmarks,
    out: OutFolder,
    on: Annotated[
        str, typer.Option(metavar="COLUMN", help="A column, or size for log centroid size.")
    ] = "size",
    table: Table = None,
    adjust: Adjust = None,
    permutations: Permutations = 9999,
    seed: Seed = 0,
    as_json: AsJson = False,
    missing: Missing = "refuse",
    mirror: Mirror = None,
) -> None:
    """Test whether shape changes with size or a covariate, and show how."""
    from shapeprior.api.shapes.effects import regress_shapes

    result = regress_shapes(
        landmarks,
        on,
        table=table,
        adjust=adjust or (),
        permutations=permutations,
        seed=seed,
        missing=missing,
        mirror=mirror,
    )
    _finish(result, result.specimens.notes, out)
    _print_tests(result.tests, as_json)


@app.command()
def quality(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help="Landmarks, masks or a training folder.")
    ],
    out: MaybeOut = None,
    shape: Annotated[
        str | None,
        typer.Option(
            metavar="level-set|kendall|dictionary", help="By default the first for masks, else kendall."
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Judge this trained model, on masks it has not seen.")
    ] = None,
    cases: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Use the first N masks by name.")
    ] = None,
    spacing: Spacing = None,
    threshold: Threshold = None,
    seed: Seed = 0,
) -> None:
    """A shape model's compactness, generalisation and specificity."""
    from shapeprior.api.shapes.quality import shape_quality

    with progress_bars() as progress:
        result = shape_quality(
            data,
            shape,
            model=model,
            cases=cases,
            spacing=numbers(spacing),
            threshold=threshold,
            seed=seed,
            progress=progress,
        )
    _finish(result, result.notes, out)
    print_table(result.table())


@app.command()
def convert(
    landmarks: Landmarks,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="OUT", help="A .csv or .tps file, or a folder.")
    ],
    to: Annotated[
        str | None, typer.Option(metavar="fcsv|mrk.json|pts", help="The format of a folder's files.")
    ] = None,
    missing: Annotated[str | None, typer.Option(metavar=_RULES, help="By default they stay missing.")] = None,
    mirror: Mirror = None,
) -> None:
    """Write landmarks in another format."""
    from shapeprior.api.shapes.landmarks import write_landmarks

    specimens = write_landmarks(landmarks, out, to, missing=missing, mirror=mirror)
    for note in specimens.notes:
        say(f"note: {note}")
    say(f"Wrote {len(specimens)} specimens to {out}")


def _finish(result: Any, notes: Iterable[str], out: Path | None, **options: Any) -> None:
    for note in notes:
        say(f"note: {note}")
    if out is not None:
        result.save(out, **options)
        say(f"Wrote {out / 'report.html'}")


def _print_tests(tests: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print(json.dumps({**tests[0], "pairs": tests[1:]}))
    else:
        shown = ({k: f"{v:.4g}" if isinstance(v, float) else v for k, v in row.items()} for row in tests)
        print_table([{k: v for k, v in row.items() if k not in ("adjusted_for", "seed")} for row in shown])
