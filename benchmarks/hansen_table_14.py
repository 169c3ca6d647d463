"""Table 14.1 of Hansen 2005: the corpus callosum, leaving one out, from four displaced starts.

SHAPEPRIOR_DATA=... python benchmarks/hansen_table_14.py [--cases N]
"""

import argparse
from collections import defaultdict
from dataclasses import replace

from classical import cases_of, displaced_starts, scored
from harness import print_markdown

from shapeprior.evaluation.scores import summarise_label
from shapeprior.evidence.registry import evidence_kind
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.training import train

DEFAULT = "default, no start (thesis: AAM)"
MEASURES = ("success_rate", "overlap", "over_segmentation", "rrb", "boundary_mse")
# The evidence, its band in pixels, and the thesis's measures.
METHODS = {
    "Chan-Vese 5": ("chan-vese", 5, (0.7823, 0.8815, 0.0940, 0.5748, 0.5925)),
    "Chan-Vese 15": ("chan-vese", 15, (0.9073, 0.8864, 0.1032, 0.5938, 0.6168)),
    "Chan-Vese 25": ("chan-vese", 25, (0.9355, 0.8899, 0.1144, 0.6097, 0.6390)),
    "Chan-Vese 35": ("chan-vese", 35, (0.9355, 0.9081, 0.1310, 0.6345, 0.6924)),
    "entropy 10": ("entropy", 10, (0.8871, 0.8696, 0.1075, 0.5975, 0.6150)),
    "binary mean 5": ("binary-mean", 5, ()),
    "Gaussian 10": ("gaussian", 10, ()),
}
AAM = (0.9637, 0.9148, 0.1078, 0.5603, 0.5944)


def with_evidence(model, name, band):
    """The same shape model under other evidence, which has nothing to learn."""
    kind, options = evidence_kind(name), replace(model.options, evidence=name, band=band)
    schedule = replace(model.search.schedule, options=options, band=kind.band)
    return replace(model, options=options, search=replace(model.search, evidence=kind(), schedule=schedule))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, help="use only the first N of train/")
    cases, scores = cases_of("corpus_callosum", "train", parser.parse_args().cases), defaultdict(list)
    for case in cases:
        others = [other for other in cases if other is not case]
        masks = [replace(other, image=None) for other in others]
        model = train(masks, TrainingOptions(evidence="chan-vese", limit_sd=2))
        runs = [(case, start) for start in displaced_starts(model, case.labels)]
        for method, (name, band, _) in METHODS.items():
            scores[method] += scored(with_evidence(model, name, band), runs, refine=False)[0]
        scores[DEFAULT] += scored(train(others), [(case, None)])[0]

    rows = []
    for method, found in scores.items():
        ours = summarise_label([score for each in found for score in each])
        theirs = dict(zip(MEASURES, AAM if method == DEFAULT else METHODS[method][2], strict=False))
        rows.append({"ours (thesis)": method})
        for measure in ("strict_success_rate", *MEASURES):
            figure = "-" if ours[measure] is None else f"{ours[measure]:.3f}"
            rows[-1][measure.replace("_", " ")] = figure + (
                f" ({theirs[measure]:.3f})" if measure in theirs else ""
            )
    print(
        f"The data differ: {len(cases)} ABIDE slices here, 62 slices from one hospital in the thesis.\n"
        "RRB and MSE are in squared pixels, which differ in size too, so they cannot be compared.\n"
        "Unlike in the thesis, a start is first shifted to the best contrast nearby.\n"
    )
    print_markdown(rows)


if __name__ == "__main__":
    main()
