"""Each voxel's scores for the background and the labels, as arrays with the classes on the first axis."""

from collections.abc import Sequence

import numpy as np

from shapeprior.compiled import kernel

_BLOCK = 1024
_IMPOSSIBLE = -60
"""The lowest logit, which keeps exponentials out of the slow subnormal numbers."""


def strongest(logits: np.ndarray) -> np.ndarray:
    """Each voxel's best class."""
    return ranked(logits)[0]


def ranked(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's best class, and by how much that leads the next."""
    # Voxels are visited as they lie in memory.
    order = np.argsort(-np.abs(logits.strides[1:]), kind="stable")
    stored = np.ascontiguousarray(logits.transpose(0, *(1 + order)), np.float32)
    rows = stored.reshape(len(logits), -1)
    rows.flags.writeable = False  # Numba would compile once more for writable arrays.
    winners = np.empty(stored.shape[1:], np.min_scalar_type(len(logits)))
    leads = np.empty(stored.shape[1:], np.float32)
    _rank(rows, winners.reshape(-1), leads.reshape(-1))
    return winners.transpose(order.argsort()), leads.transpose(order.argsort())


def sure_background(classes: int, shape: Sequence[int] | np.ndarray) -> np.ndarray:
    logits = np.full((classes, *shape), _IMPOSSIBLE, np.float32)
    logits[0] = 0
    return logits


def probabilities(logits: np.ndarray) -> np.ndarray:
    chances = logits - logits.max(0)
    np.exp(np.maximum(chances, _IMPOSSIBLE, out=chances), out=chances)
    chances /= chances.sum(0)
    return chances


@kernel
def _rank(rows: np.ndarray, winners: np.ndarray, leads: np.ndarray) -> None:
    best, second = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    for start in range(0, rows.shape[1], _BLOCK):
        winner, lead = winners[start : start + _BLOCK], leads[start : start + _BLOCK]
        best[:], second[:], winner[:] = -np.inf, -np.inf, 0
        for number in range(len(rows)):
            row = rows[number, start : start + _BLOCK]
            for n in range(len(row)):
                score, leader = row[n], best[n]
                wins = score > leader
                loser = leader if wins else score
                second[n] = loser if loser > second[n] else second[n]
                best[n], winner[n] = score if wins else leader, number if wins else winner[n]
        for n in range(len(lead)):
            lead[n] = best[n] - second[n]
