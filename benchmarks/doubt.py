"""How well `expected_dice` forecasts Dice, and how often wrong and ordinary scans are marked."""

import argparse
from collections.abc import Iterator

import numpy as np
from harness import SETS, data_folder, print_markdown
from scipy import ndimage

import shapeprior
from shapeprior import Grid, Image
from shapeprior.geometry.case import Case
from shapeprior.io.training import read_cases


def wrong_scans(case: Case, stranger: Image, random: np.random.Generator) -> Iterator[tuple[str, Image]]:
    """Scans without the object. `stranger` is a volume of other anatomy."""
    grid, voxels, mask = case.image.grid, case.image.voxels[0].astype(np.float32), case.labels.voxels > 0
    outside = ndimage.distance_transform_edt(~mask, grid.spacing) / grid.spacing.min()
    covered, around = outside <= 3, voxels[(outside > 3) & (outside <= 6)]
    nearest = ndimage.distance_transform_edt(covered, grid.spacing, False, True)
    grain = random.normal(np.median(around), 0.3 * around.std(), grid.shape)
    for kind, changed in (
        ("noise", random.normal(size=grid.shape)),
        ("noise", ndimage.gaussian_filter(random.normal(size=grid.shape), 2)),
        ("painted out", np.where(mask, np.median(around), voxels)),
        ("painted out", np.where(covered, grain, voxels)),
        ("painted out", voxels[tuple(nearest)]),
    ):
        yield kind, Image(grid, changed)
    middle = stranger.voxels[0, :, :, stranger.grid.shape[2] // 2]
    yield "other anatomy", stranger if grid.ndim == 3 else Image(Grid.regular(middle.shape), middle)


def measure(name: str, count: int) -> dict[str, object]:
    data, random = data_folder(name), np.random.default_rng(0)
    model, cases = shapeprior.train(data / "train", cases=10), read_cases(data / "test")
    guess = shapeprior.crossval(data / "train", cases=10).dice
    results = [model.segment(case.image) for case in cases]
    dice = np.array(
        [
            shapeprior.score(result.labels, case.labels).dice
            for result, case in zip(results, cases, strict=True)
        ]
    )
    expected = np.array([result.quality.expected_dice for result in results])
    ok = np.array([result.quality.status == "ok" for result in results])
    strangers = read_cases(data_folder("hippocampus" if name == "acdc" else "acdc") / "test", count)
    marked: dict[str, list[bool]] = {}
    for case, stranger in zip(cases, strangers, strict=False):
        for kind, image in wrong_scans(case, stranger.image, random):
            marked.setdefault(kind, []).append(model.segment(image).quality.status != "ok")
    return {
        "set": name,
        "error of expected Dice": f"{np.abs(expected - dice).mean():.4f}",
        "of the cross-validated mean": f"{np.abs(guess - dice).mean():.4f}",
        "ordinary scans marked": f"{(~ok).sum()} of {len(ok)}",
        "worst Dice left ok": f"{dice[ok].min():.2f}",
    } | {f"{kind} marked": f"{sum(flags)} of {len(flags)}" for kind, flags in marked.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--scans", type=int, default=15, help="test scans from which wrong ones are made")
    asked = parser.parse_args()
    print_markdown([measure(name, asked.scans) for name in asked.sets])


if __name__ == "__main__":
    main()
