"""Outlines from a few points and solids from a few slices, against the labels that they were cut from.

python benchmarks/outlining.py [--part test] [--cases N] [--only points|slices]
"""

import argparse
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
from harness import data_folder, machine, print_markdown
from scipy import ndimage
from skimage.measure import find_contours

from shapeprior.geometry.curves import arc_lengths
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.outlines import METHODS, outlined
from shapeprior.geometry.sampling import bounding_box
from shapeprior.geometry.solids import solid_from_slices
from shapeprior.io.labels import read_labels
from shapeprior.io.training import read_cases


def dice(found, true):
    both = [(found == value, true == value) for value in np.unique(true[true != 0])]
    return np.mean([2 * (one & other).sum() / (one.sum() + other.sum()) for one, other in both])


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def between_slices(fill, labels, axis):
    """Run a plain method on the labels' bounding box alone, so that its time is fair."""
    voxels = np.array(labels.voxels)
    box = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in bounding_box(voxels))
    stack = np.moveaxis(voxels[box], axis, 0)
    kept = np.flatnonzero(stack.any((1, 2)))
    between = np.arange(kept[0], kept[-1] + 1)
    stack[between] = fill(stack[kept], kept, between, np.delete(labels.grid.spacing, axis))
    return voxels


def nearest_slice(drawn, kept, between, pixel):
    return drawn[np.abs(between[:, None] - kept).argmin(1)]


def linear_distance(drawn, kept, between, pixel):
    """Raya and Udupa's shape-based interpolation. Where a label ends, it tapers as ours does."""
    values, distance = np.unique(drawn[drawn != 0]), partial(ndimage.distance_transform_edt, sampling=pixel)
    weights = np.stack([np.interp(between, kept, row) for row in np.eye(len(kept))], 1)
    fields = []
    for value in values:
        own = {n: distance(~mask) - distance(mask) for n, mask in enumerate(drawn == value) if mask.any()}
        closest = [min(own, key=lambda other: abs(other - n)) for n in range(len(kept))]
        stack = [own[other] - 2 * own[other].min() * abs(other - n) for n, other in enumerate(closest)]
        fields.append(np.tensordot(weights, stack, 1))
    return values[np.argmin(fields, 0)] * (np.min(fields, 0) < 0)


def itk_contours(labels, axis):
    import itk

    image = itk.image_from_array(np.ascontiguousarray(labels.voxels.T, np.uint8))
    image.SetSpacing(labels.grid.spacing.tolist())
    return itk.array_from_image(itk.morphological_contour_interpolator(image, axis=axis)).T


def solids(name, truths, axis, every):
    """Keep every nth slice and the last one. Dice is over the slices that were taken away."""
    methods = {
        "cubic": lambda labels, axis: solid_from_slices(labels, axis).voxels,
        "rbf": lambda labels, axis: solid_from_slices(labels, axis, "rbf").voxels,
        "nearest slice": partial(between_slices, nearest_slice),
        "linear distance": partial(between_slices, linear_distance),
    } | ({"ITK": itk_contours} if find_spec("itk") else {})
    results = {method: [] for method in methods}
    for number, truth in enumerate(truths):
        extent = bounding_box(truth.voxels)[axis]
        hidden = [index for index in range(extent.start, extent.stop - 1) if (index - extent.start) % every]
        sparse = np.array(truth.voxels)
        np.moveaxis(sparse, axis, 0)[hidden] = 0
        for method, function in methods.items():
            for _ in range(1 if number else 2):  # The first call loads libraries.
                found, seconds = timed(function, LabelMap(truth.grid, sparse), axis)
            results[method].append((dice(found.take(hidden, axis), truth.voxels.take(hidden, axis)), seconds))
    means = {method: np.mean(rows, 0) for method, rows in results.items()}
    cells = {method: f"{score:.3f}, {1000 * seconds:.0f} ms" for method, (score, seconds) in means.items()}
    return {"labels": name, "slices kept": f"1 in {every} along {'xyz'[axis]}"} | cells


def outlines(name, cases, axis, values, count):
    """Points evenly along the true outline of the largest section, each off by half a pixel (SD)."""
    random, results = np.random.default_rng(0), {method: [] for method in METHODS}
    for case in cases:
        mask = np.isin(case.labels.voxels, values or case.labels.values)
        plane = ...
        if axis is not None:
            index = int(mask.sum(tuple({0, 1, 2} - {axis})).argmax())
            plane = (*[slice(None)] * axis, index)
        loop = max(find_contours(np.pad(mask[plane], 1), 0.5), key=len) @ [1, 1j] - (1 + 1j)
        along = arc_lengths(loop)
        points = np.interp((np.arange(count) + random.random()) / count * along[-1], along, loop)
        points = np.column_stack([points.real, points.imag]) + random.normal(0, 0.5, (count, 2))
        points = np.clip(points, 0, np.array(mask[plane].shape) - 1)
        points = points if axis is None else np.insert(points, axis, index, 1)
        for method in METHODS:
            found, seconds = timed(outlined, case.image, [(1, points)], method)
            results[method].append((dice(found.voxels[plane], mask[plane]), seconds))
    cells = {
        method: f"{np.mean(rows, 0)[0]:.3f}, {1000 * np.median(rows, 0)[1]:.1f} ms"
        for method, rows in results.items()
    }
    return {"structure": name, "points": count} | cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", default="test")
    parser.add_argument("--cases", type=int)
    parser.add_argument("--only", choices=("points", "slices"))
    asked = parser.parse_args()
    hippocampus, callosum, acdc = (
        read_cases(data_folder(name) / asked.part, asked.cases)
        for name in ("hippocampus", "corpus_callosum", "acdc")
    )
    print(f"Dice and CPU time per case, on {machine()}\n")
    if asked.only != "slices":
        structures = [
            ("corpus callosum", callosum, None, None, (8, 12, 20)),
            ("left cavity", acdc, 2, [3], (3, 5, 8)),
            ("right ventricle", acdc, 2, [1], (4, 6, 10)),
            ("hippocampus", hippocampus, 0, None, (6, 10)),
        ]
        print_markdown([outlines(*which, count) for *which, counts in structures for count in counts])
    if asked.only != "points":
        sets = [
            ("hippocampus", [case.labels for case in hippocampus], [(1, 4), (1, 8), (2, 4)]),
            ("acdc", [case.labels for case in acdc], [(2, 2), (2, 3)]),
            ("pork_phantom", [read_labels(data_folder("pork_phantom") / "muscles.nii.gz")], [(2, 8)]),
        ]
        print_markdown([solids(name, truths, *cut) for name, truths, cuts in sets for cut in cuts])


if __name__ == "__main__":
    main()
