"""The commands that spare most of the outlining, and the one that opens the window."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from shapeprior.cli.console import Spacing, numbers, say

app = typer.Typer()

OutLabels = Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The label file to write.")]


@app.command()
def outline(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="A file or a DICOM folder.")],
    points: Annotated[
        Path,
        typer.Argument(metavar="POINTS", help="A CSV table with x,y[,z], and perhaps label and outline."),
    ],
    out: OutLabels,
    method: Annotated[
        Literal["edge", "spline", "linear"], typer.Option(help="How the points are joined.")
    ] = "edge",
    voxels: Annotated[
        bool, typer.Option("--voxels", help="The points are voxel indices from 0, not LPS millimetres.")
    ] = False,
    spacing: Spacing = None,
) -> None:
    """Make labels from a few points around each structure."""
    from shapeprior.api import outlining

    labels = outlining.outline(scan, points, out, method=method, voxels=voxels, spacing=numbers(spacing))
    say(f"{labels} written to {out}")


@app.command()
def solid(
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="A volume outlined on a few slices.")],
    out: OutLabels,
    axis: Annotated[
        Literal["x", "y", "z"] | None,
        typer.Option(help="The file's first, second or third axis. By default, the one with gaps."),
    ] = None,
    method: Annotated[
        Literal["cubic", "rbf"], typer.Option(help="How distances to the outlines are interpolated.")
    ] = "cubic",
    scan: Annotated[
        Path | None,
        typer.Option("--scan", metavar="SCAN", help="Write on this scan's grid. DICOM outlines need it."),
    ] = None,
    spacing: Spacing = None,
) -> None:
    """Fill in the slices between outlined ones."""
    from shapeprior.api import outlining

    filled = outlining.solid(labels, out, axis=axis, method=method, scan=scan, spacing=numbers(spacing))
    say(f"{filled} written to {out}")


@app.command()
def view(
    scans: Annotated[Path, typer.Argument(metavar="SCANS", help="A folder of scans. It is only read.")],
    out: Annotated[
        Path,
        typer.Option("--out", "-o", metavar="FOLDER", help="Where outlines, model and results are kept."),
    ],
) -> None:
    """Outline, train, segment and correct in a napari window."""
    from shapeprior.napari.window import open_window

    open_window(scans, out)
