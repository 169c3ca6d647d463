"""A small dense classifier."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.storable import storable


@storable("network")
@dataclass(frozen=True, eq=False)
class Network:
    """Rectified layers. Each is (inputs + 1, outputs), its last row being the bias."""

    layers: tuple[np.ndarray, ...]

    def logits(self, rows: np.ndarray) -> np.ndarray:
        for layer in self.layers[:-1]:
            rows = rows @ layer[:-1]
            rectify(rows, layer[-1])
        return rows @ self.layers[-1][:-1] + self.layers[-1][-1]


@kernel
def rectify(rows: np.ndarray, bias: np.ndarray) -> None:
    for n in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            value = rows[n, j] + bias[j]
            rows[n, j] = value if value > 0 else np.float32(0)


@kernel
def softmax(logits: np.ndarray) -> np.ndarray:
    """The probabilities of (rows, classes) logits."""
    result = np.empty_like(logits)
    for n in range(logits.shape[0]):
        largest, total = logits[n, 0], np.float32(0)
        for j in range(1, logits.shape[1]):
            largest = max(largest, logits[n, j])
        for j in range(logits.shape[1]):
            # The floor keeps gradients out of the slow subnormal numbers.
            result[n, j] = np.exp(max(logits[n, j] - largest, np.float32(-20)))
            total += result[n, j]
        for j in range(logits.shape[1]):
            result[n, j] /= total
    return result
