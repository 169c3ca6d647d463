"""Pages that compare results with true outlines."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from shapeprior.evaluation.scores import case_mean
from shapeprior.evaluation.study import Scores
from shapeprior.report import charts
from shapeprior.report.labels import legend
from shapeprior.report.page import write_page
from shapeprior.report.segmenting import Finished, Row, case_rows


def write_crossval_page(
    scores: Scores, titles: Mapping[int, str], path: Path, batch: Finished, outcome_of: Callable[[str], Any]
) -> None:
    values = scored_cases(
        scores, titles, batch.cases, lambda name: outcome_of(name).details.get("preview", "")
    )
    write_page(path, "crossval.html", batch=batch, **values)


def scored_cases(
    scores: Scores, titles: Mapping[int, str], cases: Sequence[Row], preview_of: Callable[[str], str]
) -> dict[str, Any]:
    """What scores.html shows: figures by label, agreement of volumes, and each case, the worst first."""
    summary = scores.summary
    hd95 = f"HD95 ({summary['unit']})"
    dice = {name: case.dice for name, case in scores.cases.items()}
    expected = {case["case"]: case["expected_dice"] for case in cases}
    columns = {
        "Dice": dice,
        "expected Dice": expected,
        hd95: {name: case_mean(case.labels, "hd95") for name, case in scores.cases.items()},
    }
    doubt = charts.scatter(
        [expected[name] for name in dice], list(dice.values()), "expected Dice", "Dice", list(dice)
    )
    return {
        "tiles": {
            "cases": summary["cases"],
            "mean Dice": f"{summary['dice']:.3f}",
            "worst Dice": f"{summary['worst_dice']:.3f}",
            f"median {hd95}": summary["median_hd95"],
        },
        "labels": [_label_row(row, titles, hd95) for row in scores.by_label],
        "figures": [
            ("Dice by case", charts.histogram(list(dice.values()), "Dice"), ""),
            ("Dice against its forecast", doubt, ""),
        ],
        "agreement": [
            _agreement(scores, value, *entry) for value, entry in zip(titles, legend(titles), strict=True)
        ],
        "legend": [*legend(titles), ("true outline", "#fff")],
        "columns": list(columns),
        "cases": case_rows(sorted(cases, key=lambda case: dice[case["case"]]), columns.values(), preview_of),
    }


def _label_row(row: Row, titles: Mapping[int, str], hd95: str) -> Row:
    return {
        "label": titles.get(row["label"], str(row["label"])),
        "cases": row["cases"],
        "mean Dice": row["dice"],
        "worst Dice": row["worst_dice"],
        f"median {hd95}": row["median_hd95"],
        "size bias (%)": row["volume_bias"] and 100 * row["volume_bias"],
    }


def _agreement(scores: Scores, value: int, title: str, colour: str) -> tuple[str, Markup, str]:
    """Each case's error in size against its true size, with the bias and the 95% limits of agreement."""
    found = {
        name: score
        for name, case in scores.cases.items()
        for score in case.labels
        if score.label == value and score.true_volume
    }
    errors = np.array([100 * score.volume_error for score in found.values()])
    guides, caption = [], ""
    if len(errors) > 1:
        guides = (errors.mean() + np.array([0, -1.96, 1.96]) * errors.std(ddof=1)).tolist()
        caption = "Bias {:+.1f}%, limits of agreement {:+.1f}% to {:+.1f}%".format(*guides)
    first = next(iter(scores.cases.values()))
    unit = "mm" + "²³"[first.ndim - 2] if first.unit == "mm" else "px"
    sizes = [score.true_volume for score in found.values()]
    return (
        title,
        charts.scatter(sizes, errors, f"true size, {unit}", "error, %", list(found), colour, guides),
        caption,
    )
