"""The commands that look at files: `info` and `check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from shapeprior.cli.console import AsJson, Spacing, numbers, print_table, say
from shapeprior.cli.segmenting import Cases, Data, Mirror, Threshold

app = typer.Typer()


@app.command()
def info(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A file or a folder.")],
    spacing: Spacing = None,
    as_json: AsJson = False,
) -> None:
    """Describe a scan, a label map, a folder of them, a model or a calibration."""
    from shapeprior.api import describing

    facts = describing.info(path, spacing=numbers(spacing))
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    tables = {key: facts.pop(key) for key in ("labels", "scans") if key in facts}
    width = max(map(len, facts))
    for key, value in facts.items():
        print(key.ljust(width), _text(value).replace("\n", "\n" + " " * (width + 2)), sep="  ")
    for rows in filter(None, tables.values()):
        print()
        print_table([{key: _text(value) for key, value in row.items()} for row in rows])


@app.command()
def check(
    data: Data,
    cases: Cases = None,
    spacing: Spacing = None,
    threshold: Threshold = None,
    mirror: Mirror = None,
    as_json: AsJson = False,
) -> None:
    """List everything wrong or suspicious in a training set, by case.

    The exit status is 2 if there are errors, which would stop training, and 0 if there are only warnings.
    """
    from shapeprior.api import checking

    checked = checking.check(data, cases=cases, spacing=numbers(spacing), threshold=threshold, mirror=mirror)
    if as_json:
        print(json.dumps([asdict(finding) for finding in checked.findings], indent=2))
    else:
        for finding in checked.findings:
            print(f"{finding.severity}: {finding}")
    say(checked.summary)
    if checked.errors:
        raise typer.Exit(2)


def _text(value: object) -> str:
    if isinstance(value, list) and value and isinstance(value[0], list):
        return "\n".join(" ".join(f"{round(number, 4) + 0.0:10.4f}" for number in row) for row in value)
    if isinstance(value, list):
        return " × ".join(map(_text, value))
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
