"""Self-contained HTML pages. Every value is escaped unless it is `Markup`."""

import base64
import io
import math
from functools import cache
from pathlib import Path

import jinja2
import numpy as np
import PIL.Image

from shapeprior.io.atomic import atomic_path


def write_page(path: Path, template: str, **values: object) -> None:
    """Fill a template of `templates/`. It is streamed, so values may be generators of any length."""
    with atomic_path(path) as temporary:
        _templates().get_template(template).stream(**values).dump(str(temporary), "utf-8", "replace")


def picture_uri(pixels: np.ndarray | PIL.Image.Image, quality: int = 80) -> str:
    """A (rows, columns[, 3]) picture of bytes, as the `src` of an `<img>`."""
    picture = PIL.Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=quality, subsampling=0, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def number(value: object, decimals: int | None = None) -> str:
    """A value as people read it: about four digits, and a dash for none."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if not isinstance(value, float):
        return str(value)
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if decimals is None:
        decimals = min(6, max(0, 3 - math.floor(math.log10(abs(value))))) if value else 0
    return f"{value:,.{decimals}f}".replace(",", "\N{NARROW NO-BREAK SPACE}")


def _numeric_columns(rows: list[dict[str, object]]) -> set[str]:
    return {column for column in rows[0] if not any(isinstance(row.get(column), str) for row in rows)}


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shapeprior.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, numeric_columns=_numeric_columns)
    return environment
