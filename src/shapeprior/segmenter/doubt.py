"""How far a result can be trusted, judged against what the training scans gave."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from shapeprior.evidence.evidence import Example
from shapeprior.geometry.image import Image
from shapeprior.segmenter.rehearsal import Rehearsal
from shapeprior.segmenter.result import Quality
from shapeprior.segmenter.search import Finding, Search
from shapeprior.segmenter.signs import Signs
from shapeprior.storable import storable


@storable("doubt")
@dataclass(frozen=True, eq=False)
class Doubt:
    """The `usual` signs on training scans, and the Dice that was lost on them. Masks alone give neither."""

    usual: Signs | None = None
    usual_loss: float = 0.0
    optimism: float = 0.0
    """The part of the loss on new scans that no sign shows. It falls with the number of cases."""

    @classmethod
    def learn(cls, rehearsals: Sequence[Rehearsal], examples: Sequence[Example]) -> Doubt:
        if not rehearsals:
            return cls()
        *measures, _ = np.mean([astuple(each.signs) for each in rehearsals], 0).tolist()
        usual = Signs(*measures, min(len(example.labels.values) for example in examples))  # type: ignore[call-arg]
        loss = 1 - float(np.mean([each.dice for each in rehearsals]))
        return cls(usual, loss, 0.4 * usual.unsureness / len(examples) ** 0.5)

    def quality(
        self, search: Search, finding: Finding, logits: Image, shape_labels: np.ndarray, refined: bool
    ) -> Quality:
        """Judge `refined` logits, or else the fitted shape alone, whose labels lie on the same grid."""
        signs = Signs.of(finding.scene, logits, shape_labels, finding.score)
        loss = self._loss(signs)
        doubts = self._unlike_training(signs, loss)
        if not search.evidence.needs_scans:
            # Such evidence leans on the shape, and seems sure wherever it lands. Intensity alone must agree.
            misfit = min(1.8 - 2 * finding.distinctness(), 1)
            loss = max(loss, 0.25 * misfit + 0.8 * misfit**3)
            # Labels in one model must also differ from each other; separate muscles need not.
            alike = search.schedule.options.coupling == "joint" and finding.agreement() < 0.45
            doubts += ["intensity does not tell the object from its surroundings"] * (misfit > 0.55 or alike)
        doubts += _implausible(finding, signs, loss)
        if not refined:
            loss = float(np.hypot(loss, 0.8 * signs.disagreement))
        # Far below its usual score, the locator has probably found something else.
        found = np.clip(self._score_share(signs) / 0.3 - 1, 0, 1)
        return Quality(float(found * max(0, 1 - loss)), tuple(doubts))

    def _loss(self, signs: Signs) -> float:
        """The Dice expected to be lost: that in training, and more as the signs are worse than there.

        The weights come from held-out cases of three public sets and of phantoms, with 3 to 10 for training.
        """
        if self.usual is None:
            return 0.75 * signs.unsureness + 0.35 * signs.disagreement
        worse = 2.0 * (signs.unsureness - self.usual.unsureness)
        worse += 0.2 * (signs.disagreement - self.usual.disagreement)
        return max(self.usual_loss + worse, self.usual_loss / 2) + self.optimism

    def _score_share(self, signs: Signs) -> float:
        known = self.usual is not None and self.usual.score > 0 and np.isfinite(signs.score)
        return signs.score / self.usual.score if self.usual and known else 1.0

    def _unlike_training(self, signs: Signs, loss: float) -> list[str]:
        if (usual := self.usual) is None:
            return []
        edge, grain = (signs.edge + 0.03) / (usual.edge + 0.03), (signs.grain + 0.03) / (usual.grain + 0.03)
        reasons = {
            "nothing in the scan looks much like the object": self._score_share(signs) < 0.62,
            "the scan leaves the outline unusually uncertain": signs.unsureness
            > 1.5 * usual.unsureness + 0.025,
            "the outline follows much weaker edges than in training": edge < 0.45,
            "the object is much smoother than in the training scans": grain < 0.45,
            "the object is much noisier than in the training scans": grain > 2,
            "a label that every training scan has was not found": signs.label_count < usual.label_count,
            "the outline strays far from any shape that the model knows": loss
            > 1.5 * self._loss(usual) + 0.14,
        }
        return [reason for reason, holds in reasons.items() if holds]


def _implausible(finding: Finding, signs: Signs, loss: float) -> list[str]:
    coefficients, frame = finding.placement.coefficients, finding.scene.frame
    reasons = {
        "no object was found": signs.label_count == 0,
        "another place in the scan matches about as well": finding.rival > 0.9,
        "the shape is extreme": coefficients @ coefficients > 2.5 * len(coefficients) + 9,
        "the object's size is far from those in training": abs(np.log(finding.placement.pose.scale))
        > frame.scale_range + 0.25,
        "the expected Dice is low": loss > 0.35,
    }
    return [reason for reason, holds in reasons.items() if holds]
