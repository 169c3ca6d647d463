"""Every target of grading, on phantoms and human scans: no public CT of pork was found.

SHAPEPRIOR_DATA=... python benchmarks/grading.py [accuracy] [kernels] [straightening] [speed] [scaling]
"""

import json
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK
from harness import SHAPEPRIOR, data_folder, linked_copies, machine, print_markdown, run
from scipy import ndimage

from shapeprior.api.grading import grade
from shapeprior.api.grading_middles import phantom, straighten
from shapeprior.api.inputs import as_image, as_labels
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image
from shapeprior.io.writing import write_image

TARGETS = {
    "back_area_mm2": ("back %", 2),
    "meat_area_mm2": ("meat %", 2),
    "fat_area_mm2": ("fat %", 4),
    "tail_area_mm2": ("tail %", 8),
    "fat_thickness_mm": ("fat thickness mm", 0.7),
    **{f"tail{part}_meat_pct": (f"tail {part} points", 6) for part in (1, 2, 3)},
}


def worst_errors(name, cases):
    """The largest absolute error of each measure over (image, truth) pairs."""
    errors = []
    for image, truth in cases:
        means = grade(image).means
        errors.append([(means[m] - truth[m]) * (100 / truth[m] if "area" in m else 1) for m in TARGETS])
    worst = zip(TARGETS.values(), np.abs(errors).max(0), strict=True)
    return {
        "phantoms": f"{name} ({len(errors)})",
        **{heading: f"{error:.2f}" for (heading, _), error in worst},
    }


def accuracy():
    folder = data_folder("pork_phantom")
    truth, image = json.loads((folder / "truth.json").read_text()), as_image(folder / "middle.nii.gz")
    voxels, spacing, random = image.voxels[0], image.grid.spacing, np.random.default_rng(0)
    bare = voxels.copy()
    bare[:, 185:] = -1000

    def copies(arrays, step=spacing):
        return ((Image(Grid.regular(array.shape, step), array), truth) for array in arrays)

    def blurred(pixel):
        """A Gaussian of half a pixel, as in a scan that was reconstructed with such pixels."""
        step = np.array([pixel, pixel, spacing[2]])
        smooth = ndimage.gaussian_filter(voxels.astype(float), pixel / 2 / spacing[0], axes=(0, 1))
        shape = (voxels.shape * spacing / step + 1e-6).astype(int)
        return copies([ndimage.affine_transform(smooth, step / spacing, output_shape=shape, order=1)], step)

    flips = [(), 0, 1, 2, (0, 1), (0, 2), (1, 2), (0, 1, 2)]
    coarse = ndimage.uniform_filter(voxels.astype(float), 2)[1::2, 1::2, 1::2]
    own = (phantom(seed, slices=24, board=seed % 2 == 0) for seed in range(20))
    groups = {
        "pork_phantom": copies([voxels]),
        "flipped, with and without board": copies(np.flip(v, axes) for v in (voxels, bare) for axes in flips),
        "axes permuted": copies([voxels.transpose(2, 0, 1)], spacing[[2, 0, 1]]),
        "turned 3° and 40°": copies(ndimage.rotate(voxels, angle, order=1, cval=-1000) for angle in (3, 40)),
        "20 and 40 HU more noise": copies(voxels + random.normal(0, sd, voxels.shape) for sd in (20, 40)),
        "1.8 × 1.8 × 10 mm voxels": copies([coarse], 2 * spacing),
        **{f"{pixel} mm pixels": blurred(pixel) for pixel in (2.3, 3.0)},
        "own generator": ((made.image, made.truth) for made in own),
    }
    target = {"phantoms": "target", **{heading: str(limit) for heading, limit in TARGETS.values()}}
    print_markdown([target, *(worst_errors(*group) for group in groups.items())])


def kernels():
    rows = []
    for path in sorted(data_folder("human_backs").iterdir()):
        adaptive, fixed = grade(path), grade(path, classifier="thresholds")
        row = {"human scan": path.name, "status": adaptive.status}
        row["slices used"] = "{slices_used} of {slices}".format(**adaptive.means)
        row["meat share of the back %"] = f"{adaptive.means['back_meat_pct']:.2f}"
        row["with thresholds"] = f"{fixed.means['back_meat_pct']:.2f}"
        rows.append(row | {"lean % of the whole": f"{adaptive.means['lean_pct']:.2f}"})
    print_markdown(rows)


def straightening():
    folder = data_folder("pork_phantom")
    image = as_image(folder / "middle.nii.gz")
    cases = {"pork_phantom": (image, as_labels(folder / "muscles.nii.gz", image.grid))}
    cases |= {f"own, seed {seed}": ((made := phantom(seed, sag=1)).image, made.muscles) for seed in range(2)}
    rows = []
    for name, (scan, muscles) in cases.items():
        plan = straighten(scan)
        areas = (plan.image.voxels[0] > -480).sum((0, 1)) / (plan.piece.voxels > -480).sum((1, 2))
        back = plan.back(plan.forward(muscles)).voxels
        both = [(muscles.voxels == value, back == value) for value in muscles.values]
        dice = [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in both]
        row = {"phantom": name, "worst slice's area change %": f"{100 * np.abs(areas - 1).max():.2f}"}
        rows.append(
            row | {"loin Dice, there and back": f"{dice[0]:.4f}", "worst muscle's": f"{min(dice):.4f}"}
        )
    print_markdown(rows)


def speed():
    """CPU time on one thread. A further scan costs what a batch of six takes beyond a batch of one."""
    rows = []
    for noise in (8, 30):
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            scan = folder / "middle.nii.gz"
            write_image(scan, phantom(slices=140, matrix=(512, 512), size=1, noise=noise).image)
            SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
            peer = []
            for _ in range(3):
                start = time.process_time()
                SimpleITK.BinaryThreshold(SimpleITK.ReadImage(scan), 0, 120)
                peer.append(time.process_time() - start)
            batches = [linked_copies([scan], count, folder / str(count)) for count in (1, 6)]
            for name, options in (("measures only", ("--no-labels", "--no-pictures")), ("everything", ())):
                one, six = (
                    run(
                        *SHAPEPRIOR,
                        "grade",
                        scans,
                        "-o",
                        folder / f"{name}{scans.name}",
                        "--jobs",
                        1,
                        *options,
                        threads=1,
                    )
                    for scans in batches
                )
                further = (six.cpu_seconds - one.cpu_seconds) / 5
                row = {
                    "512 × 512 × 140, noise HU": noise,
                    "writes": name,
                    "first scan s": f"{one.cpu_seconds:.2f}",
                }
                row |= {"each further s": f"{further:.2f}", "SimpleITK s": f"{min(peer):.2f}"}
                rows.append(row | {"ratio": f"{further / min(peer):.1f}", "peak MB": f"{six.megabytes:.0f}"})
    print_markdown(rows)


def scaling():
    rows = []
    for slices in (50, 500):
        image = phantom(slices=slices).image
        seconds = []
        for _ in range(3):
            start = time.process_time()
            repr(grade(image))
            seconds.append(time.process_time() - start)
        tracemalloc.start()
        repr(grade(image))
        megabytes = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        rows.append(
            {"slices": slices, "CPU s": f"{min(seconds):.2f}", "peak MB besides the scan": f"{megabytes:.0f}"}
        )
    print_markdown(rows)


if __name__ == "__main__":
    print(machine(), end="\n\n")
    for benchmark in (accuracy, kernels, straightening, speed, scaling):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
