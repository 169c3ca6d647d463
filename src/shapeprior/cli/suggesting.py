"""The `suggest` command."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from shapeprior.cli.console import AsJson, Scans, Spacing, numbers, print_table, progress_bars

app = typer.Typer()


@app.command()
def suggest(
    scans: Scans,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Prefer scans on which this model does poorly.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many scans to name.")] = 5,
    outlined: Annotated[
        Path | None,
        typer.Option(metavar="LABELS", help="Leave out the cases that this folder has labels for."),
    ] = None,
    spacing: Spacing = None,
    as_json: AsJson = False,
) -> None:
    """Name the scans to outline next. Without a model, choose a varied first handful."""
    from shapeprior.api import suggesting

    with progress_bars() as progress:
        chosen = suggesting.suggest(
            scans, model, count=count, outlined=outlined, spacing=numbers(spacing), progress=progress
        )
    rows = [asdict(each) | {"path": str(each.path)} for each in chosen]
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        print_table(rows)
