"""How far a result can be trusted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.evidence.evidence import Example
from shapeprior.evidence.network import softmax
from shapeprior.geometry.image import Image
from shapeprior.segmenter.result import Quality
from shapeprior.segmenter.search import Finding, Search
from shapeprior.storable import storable


@storable("doubt")
@dataclass(frozen=True, eq=False)
class Doubt:
    @classmethod
    def learn(cls, search: Search, examples: Sequence[Example], rng: np.random.Generator) -> Doubt:
        return cls()

    def quality(self, search: Search, finding: Finding, logits: Image, shape_labels: np.ndarray) -> Quality:
        """Judge the final `logits`, given the labels of the fitted shape alone on the same grid."""
        probabilities = softmax(logits.voxels.reshape(logits.channels, -1).T.copy())
        chosen = probabilities == probabilities.max(1, keepdims=True)
        return Quality(
            float(np.mean((2 * (probabilities * chosen).sum(0) / (probabilities + chosen).sum(0))[1:]))
        )
