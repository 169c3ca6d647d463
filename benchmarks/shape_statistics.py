"""Landmark statistics: agreement with R's `shapes`, speed beside geomstats, and false alarms.

SHAPEPRIOR_DATA=... python benchmarks/shape_statistics.py
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import SHAPEPRIOR, data_folder, machine, print_markdown, run

from shapeprior.api.shapes.effects import compare_shapes, regress_shapes
from shapeprior.api.shapes.landmarks import read_landmarks, write_landmarks
from shapeprior.api.shapes.pca import shape_pca
from shapeprior.geometry.pose import rotation_matrix
from shapeprior.shapes import kendall_space as space


def posed(points, rng):
    count, _, ndim = points.shape
    turns = rotation_matrix(3 * rng.normal(size=(count, 2 * ndim - 3)))
    return points @ turns * rng.lognormal(0, 1, (count, 1, 1)) + rng.normal(0, 100, (count, 1, ndim))


def agreement(rng):
    folder, gaps = data_folder("landmarks"), {}
    for name, known in json.loads((folder / "reference.json").read_text())["sets"].items():
        ours = shape_pca(posed(read_landmarks(folder / f"{name}.csv").points, rng)).percent_variance
        gaps[name] = np.abs(ours[:5] - known["percent_variance"]["expomap"]).max()
    worst = max(gaps, key=gaps.get)
    print_markdown(
        [
            {
                "sets": len(gaps),
                "largest gap in percent variance": f"{gaps[worst]:.4f} ({worst})",
                "target": 0.05,
            }
        ]
    )


def by_geomstats(points, tolerance):
    """The seconds for its Fréchet mean and tangent PCA in Kendall's space, and their results."""
    np.trapz = np.trapezoid  # noqa: NPY201 (geomstats 2.8 imports the name that NumPy 2.4 dropped)
    from geomstats.geometry.pre_shape import PreShapeSpace
    from geomstats.learning.frechet_mean import FrechetMean
    from geomstats.learning.pca import TangentPCA

    start = time.process_time()
    preshapes = PreShapeSpace(*points.shape[1:])
    preshapes.equip_with_group_action("rotations")
    preshapes.equip_with_quotient()
    shapes = preshapes.projection(points)
    estimator = FrechetMean(preshapes.quotient)
    estimator.optimizer.epsilon = tolerance
    mean = estimator.fit(shapes).estimate_
    pca = TangentPCA(preshapes.quotient).fit(shapes, base_point=mean)
    return time.process_time() - start, mean, 100 * pca.explained_variance_ratio_


def speed(rng):
    modes = rng.normal(size=(20, 482, 3)) * (0.08 * 0.8 ** np.arange(20))[:, None, None]
    points = rng.normal(size=(482, 3)) * [1.5, 1, 0.7] + np.tensordot(rng.normal(size=(1000, 20)), modes, 1)
    points = posed(points + 0.01 * rng.normal(size=points.shape), rng)
    own = seconds = rough = np.inf
    for _ in range(7):
        rough = min(rough, by_geomstats(points, 1e-4)[0])
        theirs, mean, percent = by_geomstats(points, 1e-12)
        start = time.process_time()
        ours = shape_pca(points)
        own, seconds = min(own, time.process_time() - start), min(seconds, theirs)
    with tempfile.TemporaryDirectory() as folder:
        write_landmarks(points, table := Path(folder, "shapes.csv"))
        command = run(*SHAPEPRIOR, "shapes", "pca", table, "-o", Path(folder, "out"), threads=1)
    row = {
        "1000 shapes of 482 × 3, CPU s": f"{own:.2f}",
        "geomstats": f"{seconds:.2f}",
        "ratio (target 2)": f"{seconds / own:.1f}",
        "between the means, rad": f"{space.distance(ours.mean, mean):.1e}",
        "gap in percent variance": f"{np.abs(ours.percent_variance[:50] - percent[:50]).max():.1e}",
        "ratio at its default tolerance": f"{rough / own:.1f}",
        "whole command, from CSV": f"{command.cpu_seconds:.1f}",
    }
    print_markdown([row])


def false_alarms(rng, trials=1000):
    """Random groups and covariates on one real population."""
    points = read_landmarks(data_folder("landmarks") / "gorf.csv").points
    tests = {
        "compare, 10 against 20": lambda **options: compare_shapes(
            points, rng.permutation(30) < 10, **options
        ),
        "compare, 3 groups, adjusted for size": lambda **options: compare_shapes(
            points, rng.permutation(30) % 3, adjust=["size"], **options
        ),
        "regress": lambda **options: regress_shapes(points, rng.lognormal(size=30), **options),
    }
    rows = []
    for name, test in tests.items():
        share = np.mean([test(permutations=499, seed=seed).p_value < 0.05 for seed in range(trials)])
        rows.append({"test": name, f"p < 0.05 in {trials} trials (target about 5%)": f"{share:.1%}"})
    print_markdown(rows)


if __name__ == "__main__":
    print(machine(), end="\n\n")
    for part in (agreement, speed, false_alarms):
        part(np.random.default_rng(0))
