"""How much Dice changes when the test scans are stored differently, or the object is turned and moved."""

import argparse
from statistics import fmean

import numpy as np
from harness import SETS, data_folder, print_markdown
from scipy import ndimage

import shapeprior
from shapeprior import Grid, Image, LabelMap
from shapeprior.geometry.pose import rotation_matrix
from shapeprior.io.training import read_cases

Pair = tuple[Image, LabelMap]


def restored(image: Image, labels: LabelMap, random: np.random.Generator) -> Pair:
    """Other axis order and directions, another origin, and another intensity scale and offset."""
    ndim = image.grid.ndim
    order = np.roll(np.arange(ndim), random.integers(1, ndim)).tolist()
    flips = tuple(
        slice(None, None, int(step)) for step in random.permutation([-1, *random.choice([-1, 1], ndim - 1)])
    )
    grid = image.grid.transposed(order).cropped(flips)
    affine = grid.affine.copy()
    affine[:-1, -1] += random.uniform(-300, 300, ndim)
    grid = Grid(grid.shape, affine, grid.calibrated)
    voxels = image.voxels[0].transpose(order)[flips] * random.uniform(0.01, 50) + random.uniform(-500, 500)
    return Image(grid, voxels.astype(np.float32)), LabelMap(grid, labels.voxels.transpose(order)[flips])


def turned(image: Image, labels: LabelMap, random: np.random.Generator) -> Pair:
    """Turned by 15° and moved, on a canvas twice as long and wide. Thick slices turn within their plane."""
    grid = image.grid
    free = grid.spacing < 3 * grid.spacing.min()
    axis = random.normal(size=1 if grid.ndim == 2 else 3) * (1 if free.all() else ~free)
    turn = rotation_matrix(np.radians(15) * axis / np.linalg.norm(axis))
    back = turn * grid.spacing / grid.spacing[:, np.newaxis]
    size = np.array(grid.shape)
    canvas = size * (1 + free)
    middle = (canvas - 1) / 2 + free * size * random.uniform(-0.3, 0.3, grid.ndim)
    offset = (size - 1) / 2 - back @ middle

    def moved(array: np.ndarray, outside: float) -> np.ndarray:
        return ndimage.affine_transform(
            array.astype(np.float32), back, offset, tuple(canvas), order=1, mode="grid-constant", cval=outside
        )

    values = np.array([0, *labels.values])
    winners = np.argmax([moved(labels.voxels == value, value == 0) for value in values], axis=0)
    larger = Grid(tuple(canvas), grid.affine, grid.calibrated)
    return Image(larger, moved(image.voxels[0], image.voxels.min())), LabelMap(larger, values[winners])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--scans", type=int, help="how many test scans; all by default")
    asked = parser.parse_args()
    rows: list[dict[str, object]] = []
    for name in asked.sets:
        model, random = shapeprior.train(data_folder(name) / "train", cases=10), np.random.default_rng(0)
        cases = read_cases(data_folder(name) / "test", asked.scans)
        for title, change in (
            ("as given", None),
            ("stored differently", restored),
            ("turned and moved", turned),
        ):
            pairs = (change(c.image, c.labels, random) if change else (c.image, c.labels) for c in cases)
            dice = [shapeprior.score(model.segment(image).labels, labels).dice for image, labels in pairs]
            if change is None:
                given = dice
            rows.append(
                {
                    "set": name,
                    "scans": title,
                    "Dice": f"{fmean(dice):.4f}",
                    "change": f"{fmean(dice) - fmean(given):+.4f}",
                    "largest change of a case": f"{max(np.subtract(dice, given), key=abs):+.4f}",
                }
            )
    print_markdown(rows)


if __name__ == "__main__":
    main()
