"""The `shapeprior` command."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from shapeprior.cli import files, grading, outlining, segmenting, shapes, suggesting
from shapeprior.compiled import reuse_freed_memory
from shapeprior.errors import InputError

app = typer.Typer(
    help="Learn a shape model from a few outlined CT or MR scans, then segment and measure the rest.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (segmenting, suggesting, grading, outlining, files):
    app.add_typer(commands.app)
app.add_typer(shapes.app, name="shapes")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("shapeprior", version("shapeprior"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _tune_memory() -> None:
    # Searching the libraries' objects for cycles, as they load and at exit, would take half a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    reuse_freed_memory()


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit: 0 when all went well, 1 when some cases failed, 2 when refused."""
    if arguments is None:
        _tune_memory()
    try:
        app(arguments, prog_name="shapeprior")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
