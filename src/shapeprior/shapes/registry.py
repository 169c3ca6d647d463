"""The shape models that `train` offers. Each loads when it is first asked for."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from shapeprior.errors import InputError

if TYPE_CHECKING:
    from shapeprior.shapes.model import ShapeModel

SHAPE_MODELS = {
    "level-set": "shapeprior.shapes.level_set:LevelSetModel",
    "kendall": "shapeprior.shapes.kendall:KendallModel",
    "dictionary": "shapeprior.shapes.dictionary:DictionaryModel",
}


def shape_model(name: str) -> type[ShapeModel]:
    if name not in SHAPE_MODELS:
        raise InputError(f"there is no shape model '{name}'; choose from {', '.join(SHAPE_MODELS)}")
    return resolve_name(SHAPE_MODELS[name])
