"""The commands that train, segment and score."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from shapeprior.cli.console import (
    AsJson,
    Jobs,
    OutFolder,
    Scans,
    Scheduler,
    Spacing,
    finish_batch,
    numbers,
    print_table,
    progress_bars,
    say,
)
from shapeprior.cli.training_options import parsed, with_training_options

app = typer.Typer()

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A folder with images/ and labels/, paired by name.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `train` wrote.")]
Cases = Annotated[int | None, typer.Option(min=1, metavar="N", help="Use only the first N cases by name.")]
Threshold = Annotated[
    float | None, typer.Option(metavar="VALUE", help="Cut masks with soft edges at this value.")
]
Mirror = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Cases named like '*_right' show the other side. May be repeated."),
]
Refine = Annotated[bool, typer.Option(help="Let the outline follow the scan, beyond the fitted shape.")]

_CASE_COLUMNS = ("case", "label", "name", "dice", "hd95", "mean_distance", "volume_error")


@app.command()
@with_training_options
def train(
    data: Data,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="MODEL", help="The model file to write.")],
    cases: Cases = None,
    mirror: Mirror = None,
    spacing: Spacing = None,
    threshold: Threshold = None,
    **options: Any,
) -> None:
    """Learn a model from a few outlined scans."""
    from shapeprior.api import model as api

    api.check_model_path(out)
    with progress_bars() as progress:
        model = api.train(
            data,
            cases=cases,
            spacing=numbers(spacing),
            threshold=threshold,
            mirror=mirror,
            progress=progress,
            **parsed(options),
        )
    model.save(out)
    say(f"Saved {model} as {out}")


@app.command()
def segment(
    model: ModelFile,
    scans: Scans,
    out: OutFolder,
    start: Annotated[
        Path | None, typer.Option(metavar="LABELS", help="Rough label maps that give the starting pose.")
    ] = None,
    refine: Refine = True,
    mirror: Mirror = None,
    spacing: Spacing = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also write probability maps.")
    ] = False,
    dicom_seg: Annotated[bool, typer.Option("--dicom-seg", help="Also write DICOM SEG.")] = False,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Segment and measure scans with a model.

    Run again, it skips the cases that are finished.
    """
    from shapeprior.api.model import load

    with progress_bars() as progress:
        batch = load(model).segment_all(
            scans,
            out,
            spacing=numbers(spacing),
            start=start,
            mirror=mirror,
            probabilities=probabilities,
            dicom_seg=dicom_seg,
            report=report,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            refine=refine,
        )
    finish_batch(batch)


@app.command()
def score(
    predicted: Annotated[Path, typer.Argument(metavar="PREDICTED", help="A folder of label files, or one.")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="The true labels, named alike.")],
    as_json: AsJson = False,
    spacing: Spacing = None,
    threshold: Threshold = None,
) -> None:
    """Compare predicted labels with true ones."""
    from shapeprior.api import scoring

    scores = scoring.score(predicted, truth, spacing=numbers(spacing), threshold=threshold)
    if as_json:
        text = json.dumps(scores.summary | {"labels": scores.by_label, "scores": scores.rows}, indent=2)
        # JSON has no word for infinity, but readers take this number for it.
        print(re.sub(r"Infinity(,?)$", r"1e999\1", text, flags=re.MULTILINE))
    else:
        print_table([{column: row[column] for column in _CASE_COLUMNS} for row in scores.rows])
        print()
        print_table(scores.by_label, turned=True)
        print(f"\n{scores}")
    if scores.missing:
        raise typer.Exit(1)


@app.command()
@with_training_options
def crossval(
    data: Data,
    out: OutFolder,
    folds: Annotated[int, typer.Option(min=2, metavar="K", help="At most one for each case.")] = 5,
    cases: Cases = None,
    refine: Refine = True,
    mirror: Mirror = None,
    spacing: Spacing = None,
    threshold: Threshold = None,
    **options: Any,
) -> None:
    """Estimate accuracy by leaving outlined scans out in turn."""
    from shapeprior.api import validating

    with progress_bars() as progress:
        scores = validating.crossval(
            data,
            out,
            folds=folds,
            cases=cases,
            spacing=numbers(spacing),
            threshold=threshold,
            mirror=mirror,
            refine=refine,
            progress=progress,
            **parsed(options),
        )
    print_table(scores.by_label, turned=True)
    print(f"\n{scores}")
    say(f"Results in {out}")


@app.command()
def report(
    model: ModelFile,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="PAGE", help="The .html file to write.")],
) -> None:
    """Show a model's mean shape and modes on a page."""
    from shapeprior.api.model import load

    load(model).report(out)
    say(f"Wrote {out}")


@app.command()
def demo(out: OutFolder = Path("demo")) -> None:
    """Train, segment, score and grade on synthetic scans."""
    from shapeprior.api.demo import run_demo

    with progress_bars() as progress:
        scores = run_demo(out, progress)
    print(scores)
    say(f"Open {out / 'report.html'}")
