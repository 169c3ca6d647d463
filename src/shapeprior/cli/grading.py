"""The commands for carcasses: grade, calibrate, train-tissue, straighten and phantom."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shapeprior.cli.console import (
    Jobs,
    OutFolder,
    Scans,
    Scheduler,
    Seed,
    Spacing,
    finish_batch,
    numbers,
    print_table,
    progress_bars,
    say,
)

app = typer.Typer()

OutFile = Annotated[Path, Option("--out", "-o", metavar="FILE", help="The file to write.")]


@app.command()
def grade(
    scans: Scans,
    out: OutFolder,
    whole: Annotated[
        bool, Option("--whole", help="Weigh the tissues of any cut, without dissection.")
    ] = False,
    length: Annotated[
        float | None, Option(metavar="MM", help="The back's length along the skin. [default: 180]")
    ] = None,
    classifier: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE", help="adaptive, thresholds, or a file of train-tissue. [default: adaptive]"
        ),
    ] = None,
    thresholds: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="Take these HU as meat. [default for thresholds: 0,120]")
    ] = None,
    calibration: Annotated[Path | None, Option(metavar="FILE", help="A file of calibrate.")] = None,
    labels: Annotated[bool, Option(help="Write label maps of the tissues and parts.")] = True,
    pictures: Annotated[bool, Option(help="Draw the cuts on a few slices.")] = True,
    spacing: Spacing = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure the 18 cm back in CT scans of pork middles."""
    from shapeprior.api.grading import grade_all

    with progress_bars() as progress:
        batch = grade_all(
            scans,
            out,
            whole=whole,
            length=length,
            classifier=classifier,
            thresholds=numbers(thresholds, "--thresholds"),
            calibration=calibration,
            spacing=numbers(spacing),
            labels=labels,
            pictures=pictures,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    finish_batch(batch)


@app.command()
def calibrate(
    grades: Annotated[Path, Argument(help="An output folder of grade, or its grades.csv.")],
    dissected: Annotated[Path, Argument(help="A table with the columns case and lean_pct.")],
    out: OutFile,
    carcass: Annotated[
        bool, Option("--carcass", help="The cases are whole or half carcasses, so grade may give EU classes.")
    ] = False,
) -> None:
    """Fit dissected lean percentages to those from CT."""
    from shapeprior.api.grading_training import calibrate

    calibration = calibrate(grades, dissected, out, carcass=carcass)
    print_table(calibration.table)
    print(calibration)


@app.command("train-tissue")
def train_tissue(
    data: Annotated[Path, Argument(help="A folder with images/ and labels/, in which muscles are outlined.")],
    out: OutFile,
    method: Annotated[
        str, Option(metavar="lda|qda", help="Whether meat and fat share one variance.")
    ] = "lda",
    fat_label: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The label of fat. By default, the rest of the back is fat."),
    ] = None,
) -> None:
    """Train a meat and fat classifier for grade, and test it by leaving out each case."""
    from shapeprior.api.grading_training import train_tissue

    with progress_bars() as progress:
        classifier, table = train_tissue(data, out, method=method, fat_label=fat_label, progress=progress)
    if table:
        print_table(table)
    say(f"{classifier} is in {out}")


@app.command()
def straighten(
    scan: Annotated[Path, Argument(help="A CT scan of a middle: a file or a DICOM folder.")],
    out: OutFile,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Warp these labels along, to the output's name plus _labels."),
    ] = None,
    back: Annotated[
        Path | None, Option(metavar="FILE", help="Instead, warp these labels of the straightened scan back.")
    ] = None,
    reference: Annotated[
        int | None,
        Option(min=0, metavar="SLICE", help="A slice without sag, from 0. By default the most curved."),
    ] = None,
    spacing: Spacing = None,
) -> None:
    """Undo the sag of a middle's flank."""
    from shapeprior.api.grading_middles import write_straightened

    written = write_straightened(
        scan, out, labels=labels, back=back, reference=reference, spacing=numbers(spacing)
    )
    say(f"wrote {' and '.join(map(str, written))}")


@app.command()
def phantom(
    out: OutFolder,
    count: Annotated[int, Option(min=1, help="How many middles, with consecutive seeds.")] = 1,
    seed: Seed = 0,
    slices: Annotated[int, Option(min=1, help="Slices in each.")] = 48,
    spacing: Annotated[str, Option(metavar="X,Y,Z", help="The voxel size in mm.")] = "0.9,0.9,5",
    size: Annotated[float | None, Option(help="The pig's scale, 0.7 to 1.25.")] = None,
    fat: Annotated[float | None, Option(help="The fat's thickness, 8 to 40 mm.")] = None,
    sag: Annotated[float | None, Option(help="From 0, none, to 1, a flat flank.")] = None,
    noise: Annotated[float | None, Option(help="The noise's standard deviation in HU.")] = None,
    drift: Annotated[float | None, Option(help="The change in HU from first to last slice.")] = None,
    board: Annotated[bool, Option(help="Lay the middle on a board with rails.")] = True,
) -> None:
    """Make synthetic middles with known measures. What is not given varies with the seed."""
    from shapeprior.api.grading_middles import write_phantoms

    traits = {"size": size, "fat": fat, "sag": sag, "noise": noise, "drift": drift, "board": board}
    with progress_bars() as progress:
        write_phantoms(
            out, range(seed, seed + count), progress, slices=slices, spacing=numbers(spacing), **traits
        )
    say(f"scans are in {out / 'images'}, their muscles in {out / 'labels'}, and true measures in truth.csv")
