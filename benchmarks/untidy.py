"""Dice after training on an untidy but valid copy of each labelled set, beside that on the clean one.

usage: SHAPEPRIOR_DATA=... python benchmarks/untidy.py
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
from harness import SETS, data_folder, print_markdown

import shapeprior
from shapeprior import Image
from shapeprior.geometry.case import Case
from shapeprior.io.training import read_cases
from shapeprior.io.writing import write_image


def write_volumes(cases: list[Case], folder: Path) -> None:
    """nnU-Net's layout in mixed formats and axis orders, with scaled floats as labels and some NaN."""
    rng, suffixes = np.random.default_rng(0), itertools.cycle((".NII.GZ", ".nrrd", ".mha"))
    for case in cases:
        scan = case.image.voxels[0] * np.float32(rng.uniform(0.1, 10))
        scan[rng.random(scan.shape) < 1e-4] = np.nan
        files = {f"imagesTr/{case.name}_0000": scan, f"labelsTr/{case.name}": case.labels.voxels * 0.9882}
        for name, voxels in files.items():
            order, flips = (
                rng.permutation(3),
                tuple(slice(None, None, step) for step in rng.choice([-1, 1], 3)),
            )
            grid = case.image.grid.transposed(order).cropped(flips)
            write_image(folder / f"{name}{next(suffixes)}", Image(grid, voxels.transpose(order)[flips]))


def write_pictures(cases: list[Case], folder: Path) -> None:
    """RGBA, 16-bit and TIFF scans; 0 and 255, palette and one-bit masks."""
    for number, case in enumerate(cases):
        grey, mask = case.image.voxels[0].T, PIL.Image.fromarray(case.labels.voxels.T * 255)
        scan = (
            PIL.Image.fromarray(grey * np.uint16(200))
            if number % 2
            else PIL.Image.fromarray(grey).convert("RGBA")
        )
        for part, picture in (("images", scan), ("labels", mask.convert(("L", "P", "1", "RGB")[number % 4]))):
            (folder / part).mkdir(exist_ok=True)
            picture.save(folder / part / f"{case.name}{'.png' if number % 3 else '.TIF'}")


def mean_dice(training: Path, test: list[Case]) -> float:
    model, scores = shapeprior.train(training, cases=10), []
    for case in test:
        found, true = model.segment(case.image).labels.voxels, case.labels.voxels
        pairs = [
            (found == own, true == value) for own, value in zip(model.labels, case.labels.values, strict=True)
        ]
        scores.append(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]))
    return float(np.mean(scores))


def compare(name: str) -> dict[str, object]:
    clean, test = data_folder(name) / "train", read_cases(data_folder(name) / "test")
    with tempfile.TemporaryDirectory(suffix=" é") as folder:
        write = write_volumes if test[0].image.grid.ndim == 3 else write_pictures
        write(read_cases(clean, 10), Path(folder))
        return {
            "Set": name,
            "Clean": f"{mean_dice(clean, test):.4f}",
            "Untidy": f"{mean_dice(Path(folder), test):.4f}",
        }


if __name__ == "__main__":
    print_markdown([compare(name) for name in SETS])
