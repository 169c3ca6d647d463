"""The theses' evidence, limits, regions and coupling beside the default segmenter.

SHAPEPRIOR_DATA=... python benchmarks/classical.py [callosum] [coupling] [muscles] [speed] [--scans N]
"""

import argparse
import time
from dataclasses import replace
from statistics import fmean

import numpy as np
from harness import SETS, data_folder, machine, print_markdown

from shapeprior.api.inputs import as_training_set
from shapeprior.compiled import limit_threads
from shapeprior.evaluation.scores import case_mean, score_labels, summarise_label
from shapeprior.fitting.placement import Placement
from shapeprior.geometry.case import Case
from shapeprior.geometry.image import LabelMap
from shapeprior.phantoms.middle import make_middle
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.training import train

KINDS = ("binary-mean", "chan-vese", "entropy", "gaussian")


def cases_of(name, split, count=None):
    return as_training_set(data_folder(name) / split, count).cases


def middles(count, slices=48):
    phantoms = (make_middle(seed, slices=slices) for seed in range(count))
    return [Case(f"middle {seed}", each.image, each.muscles) for seed, each in enumerate(phantoms)]


def displaced_starts(model, truth):
    """The mean shape laid on the truth, then moved by a tenth of its width or height (Hansen, 14.1.1)."""
    placement = Placement.of_mean(model.shape, model.search.pose_from(truth, model.label_values))
    mask = (placement.distances(truth.grid.points()).min(1) < 0).reshape(truth.grid.shape)
    steps = (0.1 * (np.ptp(np.argwhere(mask), axis=0) + 1)).round().astype(int)
    return [
        LabelMap(truth.grid, np.roll(mask, way * steps[axis], axis)) for axis in (0, 1) for way in (-1, 1)
    ]


def scored(model, runs, refine=True):
    """The scores of (case, start) runs, and the mean CPU milliseconds of one."""
    scores, seconds = [], 0.0
    for case, start in runs:
        began = time.process_time()
        labels = model.segment(case.image, start, refine).labels
        seconds += time.process_time() - began
        scores.append(score_labels(labels, case.labels))
    return scores, round(1000 * seconds / len(scores))


def dice(scores):
    return f"{fmean(map(case_mean, scores)):.3f}"


def describe(options):
    return (
        ", ".join(name if value is True else f"{name} {value}" for name, value in options.items())
        or "default"
    )


def callosum(scans):
    training, tests = cases_of("corpus_callosum", "train", 10), cases_of("corpus_callosum", "test", scans)
    masks, default = [replace(case, image=None) for case in training], train(training)
    started = [(case, start) for case in tests for start in displaced_starts(default, case.labels)]
    unstarted, rows = [(case, None) for case in tests], []
    variants = [{"region": "intelligent"}, {"limit": "ellipsoid"}, {"penalty": "l1"}, {"reinitialise": True}]
    choices = [
        {},
        *({"evidence": kind} for kind in KINDS),
        *({"evidence": "chan-vese"} | v for v in variants),
    ]
    for options in choices:
        model = train(masks, TrainingOptions(**options)) if options else default
        scores, _ = scored(model, unstarted)
        hansen = summarise_label([score for each in scores for score in each if score.true_volume])
        rows.append(
            {
                "corpus_callosum": describe(options),
                "displaced start, not refined": dice(scored(model, started, refine=False)[0]),
                "no start, not refined": dice(scored(model, unstarted, refine=False)[0]),
                "no start": dice(scores),
                "strict success": f"{hansen['strict_success_rate']:.1%}",
                "overlap": f"{hansen['overlap']:.3f}",
                "over-segmentation": f"{hansen['over_segmentation']:.3f}",
            }
        )
    print_markdown(rows)


def coupling(scans):
    for name in ("hippocampus", "acdc"):
        cases, rows = cases_of(name, "train", scans and 10 + scans), []
        runs = [(case, None) for case in cases[10:]]
        for evidence in ("learned", "entropy"):
            for way in ("joint", "simultaneous", "sequential"):
                model = train(cases[:10], TrainingOptions(evidence=evidence, coupling=way))
                bare = dice(scored(model, runs, refine=False)[0])
                scores, milliseconds = scored(model, runs)
                rows.append({name: f"{evidence}, {way}", "not refined": bare, "Dice": dice(scores)})
                rows[-1]["ms"] = milliseconds
        print_markdown(rows)


def muscles(scans):
    cases, rows = middles(7 + (scans or 4)), []
    slicewise = {"evidence": "chan-vese", "slicewise": True}
    for options in [
        {},
        {"coupling": "simultaneous"},
        {"straighten": True},
        {"evidence": "chan-vese"},
        slicewise,
        slicewise | {"coupling": "joint"},
        slicewise | {"region": "intelligent"},
    ]:
        model = train(cases[:7], TrainingOptions(**options))
        scores, milliseconds = scored(model, [(case, None) for case in cases[7:]])
        by_muscle = {
            name: f"{fmean(score.dice for each in scores for score in each if score.label == label):.3f}"
            for label, name in model.label_names.items()
        }
        rows.append({"phantom middles": describe(options), **by_muscle, "ms": milliseconds})
    print_markdown(rows)


def speed(scans):
    """The methods take turns on each scan, so that the machine's moods touch them alike."""
    rows = []
    for name in (*SETS, "phantom middles"):
        cases = cases_of(name, "train", 10 + (scans or 10)) if name in SETS else middles(10)
        training, tests = (cases[:10], cases[10:]) if name in SETS else (cases[:7], cases[7:])
        choices = {kind: {"evidence": kind} for kind in ("learned", *KINDS)}
        if name not in SETS:
            choices["chan-vese by slice"] = {"evidence": "chan-vese", "slicewise": True}
        models = [train(training, TrainingOptions(**options)) for options in choices.values()]
        times = [[[scored(model, [(case, None)])[1] for model in models] for case in tests] for _ in range(3)]
        default, *others = np.min(times, 0).mean(0)
        ratios = {kind: f"{each / default:.2f}" for kind, each in zip(list(choices)[1:], others, strict=True)}
        rows.append({"set": name, "default, ms": round(default), **ratios})
    print_markdown(rows)


if __name__ == "__main__":
    parts = {"callosum": callosum, "coupling": coupling, "muscles": muscles, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--scans", type=int, help="segment only so many scans of each set")
    arguments = parser.parse_args()
    limit_threads(1)
    print(f"{machine()}. Times are the CPU time of one scan, on one thread.\n")
    for part in arguments.parts:
        parts[part](arguments.scans)
