"""The cheapest way across a table of costs, by dynamic programming (Hansen 2005, 11.3.3 and 17)."""

from collections.abc import Sequence

import numpy as np

from shapeprior.compiled import kernel


def cheapest_path(
    costs: np.ndarray,
    move_costs: Sequence[float] | np.ndarray = (0.0, 0.0),
    *,
    start: int | None = None,
    end: int | None = None,
    closed: bool = False,
) -> np.ndarray:
    """One position for each row of finite (steps, positions) costs, such that the sum is least.

    Moving k positions between rows adds `move_costs[k]`, and longer moves are impossible. `start`
    and `end` fix the first and last position. A `closed` path also moves from its last row to its first.
    """
    costs, moves = np.array(costs, float, order="C"), np.array(move_costs, float)
    positions = np.arange(costs.shape[1])
    never = 2 * len(costs) * (np.abs(costs).max() + np.abs(moves).max()) + 1

    def only(position: int | None) -> np.ndarray:
        return never * ((positions != position) & (position is not None))

    if closed:
        firsts = positions.tolist() if start is None else [start]
        returns = np.append(moves, never)
        tries = [(only(at), only(end) + returns.take(np.abs(positions - at), mode="clip")) for at in firsts]
    else:
        tries = [(only(start), only(end))]
    total, path = min((_cheapest(costs, moves, *ends) for ends in tries), key=lambda found: found[0])
    if total > never / 2:
        raise ValueError(f"moves of up to {len(moves) - 1} positions cannot join {start} and {end}")
    return path


@kernel
def _cheapest(
    costs: np.ndarray, moves: np.ndarray, entering: np.ndarray, leaving: np.ndarray
) -> tuple[float, np.ndarray]:
    steps, positions = costs.shape
    totals = np.empty((steps, positions))
    origins = np.empty((steps, positions), np.int64)
    for at in range(positions):
        totals[0, at] = entering[at] + costs[0, at]
    for step in range(1, steps):
        for at in range(positions):
            origin, best = at, totals[step - 1, at] + moves[0]
            for other in range(max(at - len(moves) + 1, 0), min(at + len(moves), positions)):
                offered = totals[step - 1, other] + moves[abs(other - at)]
                if offered < best:
                    origin, best = other, offered
            totals[step, at], origins[step, at] = best + costs[step, at], origin
    last = 0
    for at in range(positions):
        if totals[steps - 1, at] + leaving[at] < totals[steps - 1, last] + leaving[last]:
            last = at
    path = np.empty(steps, np.int64)
    path[steps - 1] = last
    for step in range(steps - 1, 0, -1):
        path[step - 1] = origins[step, path[step]]
    return totals[steps - 1, last] + leaving[last], path
