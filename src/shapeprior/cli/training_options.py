"""The options that `train` and `crossval` share. They become `TrainingOptions`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from shapeprior.cli.console import Seed
from shapeprior.evidence.registry import EVIDENCE_KINDS
from shapeprior.shapes.registry import SHAPE_MODELS


def _named(choices: str) -> Any:
    return typer.Option(metavar="NAME", help=choices)


def _options(
    seed: Seed = 0,
    shape: Annotated[str, _named(f"{', '.join(SHAPE_MODELS)}.")] = "level-set",
    evidence: Annotated[str, _named(f"{', '.join(EVIDENCE_KINDS)}.")] = "learned",
    region: Annotated[str, _named("band, or intelligent, which stops short of neighbours.")] = "band",
    band: Annotated[
        float | None, typer.Option(metavar="MM", help="How far the region of interest reaches outward.")
    ] = None,
    limit: Annotated[str, _named("box or ellipsoid: the bounds on the shape's modes.")] = "box",
    limit_sd: Annotated[
        float | None, typer.Option(metavar="SD", help="The box's half-width, or the ellipsoid's radius.")
    ] = None,
    penalty: Annotated[str, _named("model (the shape model's own), l1 or none.")] = "model",
    penalty_weight: Annotated[
        float | None, typer.Option(metavar="FACTOR", help="Multiplies the penalty.")
    ] = None,
    reinitialise: Annotated[
        bool, typer.Option("--reinitialise", help="Refit a level set to true distances between rounds.")
    ] = False,
    coupling: Annotated[
        str | None, _named("joint, simultaneous or sequential: one model for all labels, or one each.")
    ] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option("--group", metavar="A+B", help="Coupled labels that share a model. May be repeated."),
    ] = None,
    slicewise: Annotated[
        bool, typer.Option("--slicewise", help="Follow a 2D model through a volume's slices.")
    ] = False,
    straighten: Annotated[
        bool, typer.Option("--straighten", help="Undo a pork middle's sag first, and bend its labels back.")
    ] = False,
) -> None:
    """Only this signature is used."""


def with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the shared options in place of a command's `**options`."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = inspect.signature(_options).parameters.values()
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return command


def parsed(options: dict[str, Any]) -> dict[str, Any]:
    """With groups such as `4+5` as numbers."""
    try:
        return options | {
            "groups": [[int(label) for label in text.split("+")] for text in options["groups"] or ()]
        }
    except ValueError:
        raise typer.BadParameter("join label values with +, as in 4+5", param_hint="--group") from None
