"""Dice on test/ after outlining five scans that `suggest` chose, against five at random."""

import argparse
from statistics import fmean

import numpy as np
from harness import SETS, data_folder, print_markdown

import shapeprior
from shapeprior.geometry.case import Case
from shapeprior.io.scans import find_scans
from shapeprior.io.training import read_cases

CHOSEN, POOL, FIRST = 5, 20, 3


def dice(cases: list[Case], tests: list[Case], seed: int) -> float:
    model = shapeprior.train(cases, seed=seed)
    return fmean(shapeprior.score(model.segment(case.image).labels, case.labels).dice for case in tests)


def compare(name: str, seeds: int, scans: int | None) -> list[dict[str, object]]:
    """Each seed draws a pool to choose from, and three other cases for a first model."""
    data = data_folder(name)
    cases = {case.name: case for case in read_cases(data / "train")}
    paths = {source.name: source.paths[0] for source in find_scans([data / "train/images"])}
    tests, pairs = read_cases(data / "test", scans), {}
    for seed in range(seeds):
        names = np.random.default_rng(seed).permutation(list(cases)).tolist()
        pool, first = names[:POOL], [cases[each] for each in names[POOL : POOL + FIRST]]
        for title, known in (("no model", []), (f"a model of {FIRST} cases", first)):
            model = shapeprior.train(known, seed=seed) if known else None
            suggested = [
                each.case for each in shapeprior.suggest([paths[each] for each in pool], model, count=CHOSEN)
            ]
            pairs.setdefault(title, []).append(
                [
                    dice(known + [cases[each] for each in chosen], tests, seed)
                    for chosen in (suggested, pool[:CHOSEN])
                ]
            )
    return [
        {
            "set": name,
            "starting from": title,
            "suggested": f"{fmean(ours for ours, _ in scores):.4f}",
            "random": f"{fmean(chance for _, chance in scores):.4f}",
            "seeds won": f"{sum(ours > chance for ours, chance in scores)} of {seeds}",
        }
        for title, scores in pairs.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--scans", type=int, help="how many test scans; all by default")
    asked = parser.parse_args()
    print_markdown([row for name in asked.sets for row in compare(name, asked.seeds, asked.scans)])


if __name__ == "__main__":
    main()
