"""Segmenting with explicit shapes: the experiments of Prakash 2017, and the labelled sets.

SHAPEPRIOR_DATA=... python benchmarks/shape_models.py [ellipses] [bone] [hippocampus] ...
"""

import sys
import time

import numpy as np
from harness import SETS, data_folder, machine, print_markdown

from shapeprior.api.model import train
from shapeprior.api.shapes.correspondence import correspond
from shapeprior.api.shapes.pca import shape_pca
from shapeprior.compiled import limit_threads
from shapeprior.evaluation.scores import score_labels
from shapeprior.geometry.case import Case
from shapeprior.io.training import read_cases
from shapeprior.phantoms.bones import AXIS_RATIOS, Bone, ellipse_mask, ellipse_points, noisy_scan

SHAPES = ("level-set", "kendall", "dictionary")


def timed_training(cases, **options):
    start = time.process_time()
    return train(cases, **options).segmenter, {"train, CPU s": f"{time.process_time() - start:.1f}"}


def scored(segmenter, cases, refine):
    """Mean Dice with the worst case's, and the time for a scan."""
    start = time.process_time()
    found = [segmenter.segment(case.image, refine=refine).labels for case in cases]
    seconds = (time.process_time() - start) / len(cases)
    dice = [
        np.mean([score.dice for score in score_labels(labels, case.labels)])
        for labels, case in zip(found, cases, strict=True)
    ]
    return {
        "refined" if refine else "--no-refine": f"{np.mean(dice):.3f} ({min(dice):.3f})",
        "a scan, CPU s": f"{seconds:.2f}",
    }


def ellipses():
    """Learned from masks alone, and found with no start by the thesis's Gaussian evidence and L1 penalty."""
    rng, rows = np.random.default_rng(0), []
    deviations = shape_pca([ellipse_points(ratio) for ratio in AXIS_RATIOS]).model.deviations
    print(f"The 31 ellipses' modes have standard deviations {deviations.round(3)}; the thesis has 0.14.")
    print("Dice, mean (worst). Target: every one at 0.98.\n")
    truths = [ellipse_mask(ratio, 512, rng) for ratio in AXIS_RATIOS]
    masks = [Case(f"{ratio:.3f}", None, ellipse_mask(ratio, 512, rng)) for ratio in AXIS_RATIOS]
    for shape in SHAPES[1:]:
        segmenter, cost = timed_training(masks, shape=shape, evidence="gaussian", penalty="l1")
        for name, blur in (("sharp", 0.0), ("smoothed", 4.0)):
            cases = [Case(name, noisy_scan(truth, rng, blur=blur), truth) for truth in truths]
            scores = scored(segmenter, cases, False) | scored(segmenter, cases, True)
            rows.append({"ellipses": name, "shape": shape} | scores | cost)
    print_markdown(rows)


def bone():
    rng, rows = np.random.default_rng(0), []
    masks = [Bone.random(rng, affine=0.05, bend=0.025).mask() for _ in range(20)]
    deviations = shape_pca(correspond(masks[:10], 482)).model.deviations[:2]
    print(f"With 482 points, the bones' first modes have standard deviations {deviations.round(3)}.\n")
    cases = [Case("bone", noisy_scan(mask, rng), mask) for mask in masks[10:]]
    for shape in SHAPES:
        training = [(None, mask) for mask in masks[:10]]
        segmenter, cost = timed_training(training, shape=shape, evidence="gaussian", penalty="l1")
        scores = scored(segmenter, cases, False) | scored(segmenter, cases, True)
        rows.append({"bone in 100³ voxels": shape} | scores | cost)
    print_markdown(rows)


def labelled(name):
    training, cases = read_cases(data_folder(name) / "train", 10), read_cases(data_folder(name) / "test")
    rows = []
    for shape in SHAPES:
        segmenter, cost = timed_training(training, shape=shape)
        segmenter.segment(cases[0].image)  # Loads the libraries and compiled loops.
        rows.append({name: shape} | scored(segmenter, cases, False) | scored(segmenter, cases, True) | cost)
    print("Dice, mean (worst), from 10 cases. Target: no more than 0.02 below level-set.\n")
    print_markdown(rows)


if __name__ == "__main__":
    limit_threads(1)
    print(machine(), end="\n\n")
    experiments = {"ellipses": ellipses, "bone": bone}
    for part in sys.argv[1:] or (*experiments, *SETS):
        experiments[part]() if part in experiments else labelled(part)
