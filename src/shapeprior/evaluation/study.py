"""The scores of many cases."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from shapeprior.evaluation.scores import LabelScore, case_mean, score_labels, summarise, summarise_label
from shapeprior.geometry.image import LabelMap
from shapeprior.wording import counted


@dataclass(frozen=True)
class CaseScores:
    """`unit` is that of the lengths: mm, or px where the truth states no spacing."""

    labels: Sequence[LabelScore]
    names: Mapping[int, str]
    unit: str
    ndim: int

    @classmethod
    def of(cls, predicted: LabelMap, truth: LabelMap) -> "CaseScores":
        names = {**predicted.names, **truth.names}
        return cls(score_labels(predicted, truth), names, truth.grid.unit, truth.grid.ndim)

    @property
    def dice(self) -> float:
        return case_mean(self.labels)

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {"label": score.label, "name": self.names.get(score.label, ""), "unit": self.unit}
            | asdict(score)
            | {
                "under_segmentation": score.under_segmentation,
                "volume_error": score.volume_error,
                "success": int(score.success),
                "strict_success": int(score.strict_success),
            }
            for score in self.labels
        ]


@dataclass(frozen=True)
class Scores:
    """Scores by case name. The `missing` cases had no prediction, and count as empty ones."""

    cases: Mapping[str, CaseScores]
    missing: Sequence[str] = ()

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One row for each case and label, ready for `pandas.DataFrame`."""
        return [{"case": name} | row for name, case in self.cases.items() for row in case.rows]

    @property
    def summary(self) -> dict[str, Any]:
        """`cases`, `dice`, `worst_dice`, `median_hd95`, `median_mean_distance`, and the `unit` of lengths."""
        unit = " or ".join(sorted({case.unit for case in self.cases.values()}))
        return {**summarise([case.labels for case in self.cases.values()]), "unit": unit}

    @property
    def dice(self) -> float:
        """The mean over each case's labels, and then over cases."""
        return self.summary["dice"]

    @property
    def names(self) -> dict[int, str]:
        return {value: name for case in self.cases.values() for value, name in case.names.items()}

    @property
    def by_label(self) -> list[dict[str, Any]]:
        grouped: dict[int, list[LabelScore]] = {}
        for case in self.cases.values():
            for score in case.labels:
                grouped.setdefault(score.label, []).append(score)
        names = self.names
        return [
            {"label": value, "name": names.get(value, ""), **summarise_label(grouped[value])}
            for value in sorted(grouped)
        ]

    def __repr__(self) -> str:
        text = "Dice {dice:.3f} (worst {worst_dice:.3f}), median HD95 {median_hd95:.2f} {unit}"
        return f"{counted(len(self.cases), 'case')}: {text.format(**self.summary)}"
