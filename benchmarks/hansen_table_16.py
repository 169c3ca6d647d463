"""Table 16.2 of Hansen 2005: the muscles of eight middles, leaving one out, by Chan-Vese.

python benchmarks/hansen_table_16.py [--slices N]
"""

import argparse
from dataclasses import replace
from statistics import fmean

from classical import middles, scored
from harness import print_markdown

from shapeprior.phantoms.middle_anatomy import MUSCLES
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.training import train

METHODS = {
    "sequential, by slice": {"coupling": "sequential", "slicewise": True},
    "simultaneous, by slice": {"coupling": "simultaneous", "slicewise": True},
    "simultaneous, 3D": {"coupling": "simultaneous"},
}
# The overlap and the over-segmentation in each pig.
THESIS = {
    "50 (loin)": (
        (0.94, 0.94, 0.93, 0.95, 0.95, 0.93, 0.95, 0.96),
        (0.01, 0.02, 0.02, 0.02, 0.02, 0.02, 0.03, 0.01),
    ),
    "42 and 90": (
        (0.73, 0.63, 0.55, 0.59, 0.59, 0.26, 0.65, 0.64),
        (0.08, 0.15, 0.09, 0.07, 1.00, 0.09, 0.10, 0.10),
    ),
    "48": (
        (0.80, 0.85, 0.64, 0.77, 0.60, 0.74, 0.75, 0.73),
        (0.12, 0.03, 0.03, 0.03, 0.00, 0.02, 0.01, 0.02),
    ),
    "106": (
        (0.69, 0.78, 0.53, 0.73, 0.73, 0.61, 0.75, 0.72),
        (0.08, 0.04, 0.02, 0.06, 0.08, 0.04, 0.04, 0.03),
    ),
}


def row(method, muscle, overlaps, excesses):
    spread = f"{fmean(overlaps):.2f} ({min(overlaps):.2f}-{max(overlaps):.2f})"
    return {
        "method": method,
        "muscle": muscle,
        "overlap (range)": spread,
        "over-segmentation": f"{fmean(excesses):.2f}",
        "under-segmentation": f"{1 - fmean(overlaps):.2f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, default=48)
    cases, rows = middles(8, parser.parse_args().slices), []
    for method, options in METHODS.items():
        scores = []
        for case in cases:
            masks = [replace(other, image=None) for other in cases if other is not case]
            model = train(masks, TrainingOptions(evidence="chan-vese", **options))
            scores += scored(model, [(case, None)], refine=False)[0][0]
        for label, name in MUSCLES.items():
            own = [score for score in scores if score.label == label]
            rows.append(row(method, name, [s.overlap for s in own], [s.over_segmentation for s in own]))
    rows += [row("thesis: simultaneous, by slice", muscle, *figures) for muscle, figures in THESIS.items()]
    print(
        "The data differ: synthetic middles here, and real ones in the thesis, which are harder.\n"
        "The thesis started from the true outlines and removed a muscle by hand; these runs have no start.\n"
    )
    print_markdown(rows)


if __name__ == "__main__":
    main()
