"""The pages of the `shapes` commands."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.report import charts
from shapeprior.report.labels import colour
from shapeprior.report.page import write_page
from shapeprior.report.shapes_views import group_names, viewer
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.effects import ShapeEffect
from shapeprior.shapes.sparse_coding import Dictionary
from shapeprior.shapes.specimens import Specimens
from shapeprior.shapes.tangent_pca import TangentPCA

_SHOWN_MODES = 12
_MOST_DRAWN_POINTS = 500_000
_LEVEL = 0.05


def write_modes_page(
    path: Path,
    title: str,
    specimens: Specimens,
    pca: TangentPCA,
    scores: np.ndarray,
    rows: list[dict[str, Any]],
) -> None:
    """The modes on a slider, score plots, and the specimens farthest from the mean first."""
    shares = pca.percent_variance
    names = [f"pc{mode + 1} ({share:.1f}%)" for mode, share in enumerate(shares[:_SHOWN_MODES])]
    modes = [{"name": name, "tangent": pca.deviations[n] * pca.modes[n]} for n, name in enumerate(names)]
    order = sorted(
        range(len(rows)), key=lambda n: (rows[n].get("status", "ok") == "ok", -rows[n]["distance_to_mean"])
    )
    drawn = order[: _MOST_DRAWN_POINTS // len(pca.mean)][:200]
    tangents = space.log(pca.mean, specimens.preshapes[drawn])
    own = [{"name": specimens.names[n], "tangent": each} for n, each in zip(drawn, tangents, strict=True)]
    dots = _Dots(specimens)
    figures = [
        (f"pc{b + 1} against pc{a + 1}", dots.chart(scores[:, a], scores[:, b], names[a], names[b]))
        for a, b in itertools.combinations(range(min(3, len(names))), 2)
    ]
    if names:
        sizes, shown = [row["centroid_size"] for row in rows], shares[:20]
        figures.append(("pc1 against size", dots.chart(sizes, scores[:, 0], "centroid size", names[0])))
        figures.append(
            ("Variance by mode", charts.bars(np.arange(len(shown) + 1) + 0.5, shown, "mode", "percent"))
        )
    distances = [row["distance_to_mean"] for row in rows]
    figures.append(("Distance to the mean", charts.histogram(distances, "radians", y_label="specimens")))
    tiles = {
        "modes for 95% of the variance": int((shares.cumsum() - shares < 95).sum()),
        "outliers": sum(row["outlier"] == "yes" for row in rows),
    }
    views = [
        _view("The mean and its modes", viewer(specimens, pca.mean, modes), (-3, 3, 2), "SD"),
        _view("From the mean to each specimen", viewer(specimens, pca.mean, own), (0, 1, 1), "of the way"),
    ]
    _write(path, title, specimens, tiles, views, figures, dots, {"Specimens": [rows[n] for n in order]})


def write_dictionary_page(
    path: Path, specimens: Specimens, dictionary: Dictionary, codes: np.ndarray, errors: np.ndarray
) -> None:
    mean, dots = specimens.mean, _Dots(specimens)
    atoms = [
        {"name": f"atom{n}", "tangent": each} for n, each in enumerate(space.log(mean, dictionary.atoms), 1)
    ]
    distances, uses = space.distance(mean, specimens.preshapes), np.count_nonzero(codes, axis=0)
    figures = [
        ("Reconstruction", dots.chart(distances, errors, "distance to the mean", "error of the code")),
        ("Use of each atom", charts.bars(np.arange(len(uses) + 1) + 0.5, uses, "atom", "specimens")),
    ]
    rows = [
        {
            "specimen": specimens.names[n],
            "error": float(errors[n]),
            "code": "  ".join(f"{codes[n, atom]:+.2f} atom{atom + 1}" for atom in np.flatnonzero(codes[n])),
        }
        for n in np.argsort(-errors)
    ]
    tiles = {
        "atoms": len(atoms),
        "active in each code": dictionary.active,
        "mean error, radians": float(errors.mean()),
    }
    views = [_view("From the mean to each atom", viewer(specimens, mean, atoms), (0, 1, 1), "of the way")]
    _write(path, "Dictionary of shapes", specimens, tiles, views, figures, dots, {"Specimens": rows})


def write_effect_page(path: Path, effect: ShapeEffect) -> None:
    specimens, dots = effect.specimens, _Dots(effect.specimens, effect.groups)
    changes = [
        {"name": name, "tangent": change.tangent, "marked": change.p_values < _LEVEL}
        for name, change in effect.changes.items()
    ]
    view = _view("Where the shape changes", viewer(specimens, specimens.mean, changes), (-5, 5, 1), "times")
    view["caption"] += f" Black dots mark points with p < {_LEVEL}, corrected for testing all points."
    (across, x), (up, y) = effect.scores.items()
    tiles = {"p-value": effect.p_value, "percent of variance explained": 100 * effect.r_squared}
    columns = dict.fromkeys(column for row in effect.tests for column in row)
    tests = {"Tests": [{column: row.get(column) for column in columns} for row in effect.tests]}
    caption = "Scores lie along the fitted change, so even chance gives some trend." * (effect.groups is None)
    figures = [(f"{up} against {across}", dots.chart(x, y, across, up), caption)]
    title = f"Shape {'against' if effect.groups is None else 'by'} {effect.term}"
    _write(path, title, specimens, tiles, [view], figures, dots, tests)


def write_quality_page(path: Path, subject: str, rows: list[dict[str, float]], notes: Sequence[str]) -> None:
    modes, *measures = rows[0]
    headings = (
        "Compactness: higher is better",
        "Generalisation: lower is better",
        "Specificity: lower is better",
    )
    figures = [
        (
            heading,
            charts.lines([row[modes] for row in rows], {name: [row[name] for row in rows]}, modes, name),
        )
        for heading, name in zip(headings, measures, strict=True)
    ]
    page = {"tiles": {}, "views": [], "legend": [], "tables": {"By number of modes": rows}}
    write_page(
        path, "shapes.html", heading="Model quality", subject=subject, notes=notes, figures=figures, **page
    )


class _Dots:
    """Scatter plots with a dot for each specimen, coloured by group."""

    def __init__(self, specimens: Specimens, groups: Sequence[str] | None = None) -> None:
        groups = group_names(specimens, groups)
        self.colours = {group: colour(index) for index, group in enumerate(sorted(set(groups)))}
        self._names, self._fills = specimens.names, [self.colours[group] for group in groups]

    def chart(self, x: Any, y: Any, x_label: str, y_label: str) -> str:
        return charts.scatter(x, y, x_label, y_label, self._names, self._fills)


def _view(heading: str, shapes: dict[str, Any], slider: tuple[int, int, int], unit: str) -> dict[str, Any]:
    """`slider` is its lowest, highest and first value."""
    caption = "Colour shows how far each point moves, from blue to yellow."
    caption += " Drag to turn." if shapes["solid"] else " Grey is the mean."
    return {"heading": heading, "shapes": shapes, "slider": slider, "unit": unit, "caption": caption}


def _write(
    path: Path,
    heading: str,
    specimens: Specimens,
    tiles: Mapping[str, object],
    views: Sequence[Mapping[str, Any]],
    figures: Sequence[tuple[str, ...]],
    dots: _Dots,
    tables: Mapping[str, Sequence[Mapping[str, Any]]],
) -> None:
    write_page(
        path,
        "shapes.html",
        heading=heading,
        subject=f"Kendall's shape space in {specimens.ndim}D: position, orientation and size are set aside.",
        notes=specimens.notes,
        tiles={"specimens": len(specimens), "landmarks": len(specimens.landmarks), **tiles},
        views=views,
        figures=figures,
        legend=list(dots.colours.items()) if len(dots.colours) > 1 else [],
        tables=tables,
    )
