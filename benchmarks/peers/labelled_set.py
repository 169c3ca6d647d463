"""What the peers share: their command line, and files by way of SimpleITK. None of it uses shapeprior."""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage


@dataclass
class Scan:
    """Intensities around zero, indexed [z,] y, x, with the spacing in the same order."""

    voxels: np.ndarray
    spacing: np.ndarray
    source: sitk.Image


def command_line(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("set", type=Path, help="a folder with train/ and test/")
    parser.add_argument("out", type=Path, help="the folder for the predicted labels")
    parser.add_argument("--cases", type=int, default=10, help="how many training cases, by name")
    parser.add_argument("--scans", type=int, help="how many test scans, by name")
    return parser


def case_name(path: Path) -> str:
    return path.name.removesuffix(".gz").rpartition(".")[0]


def read_scan(path: Path) -> Scan:
    source = _first_channel(path)
    voxels = sitk.GetArrayFromImage(source).astype(np.float32)
    decile, median, ninth_decile = np.quantile(voxels[voxels != voxels.min()], (0.1, 0.5, 0.9))
    scaled = ((voxels - median) * (2.5 / (ninth_decile - decile))).clip(-4, 4)
    return Scan(scaled.astype(np.float32), np.flip(source.GetSpacing()), source)


def read_training(folder: Path, count: int) -> list[tuple[Scan, np.ndarray]]:
    masks = {case_name(path): path for path in (folder / "train/labels").iterdir()}
    return [
        (read_scan(path), sitk.GetArrayFromImage(_first_channel(masks[case_name(path)])).astype(np.uint8))
        for path in sorted((folder / "train/images").iterdir())[:count]
    ]


def segment_test_scans(
    segment: Callable[[Scan], np.ndarray], asked: argparse.Namespace, train_s: float
) -> None:
    """Write each test scan's labels, and print the times as JSON."""
    paths = sorted((asked.set / "test/images").iterdir())[: asked.scans]
    asked.out.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    for path in paths:
        scan = read_scan(path)
        labels = sitk.GetImageFromArray(_largest_pieces(segment(scan)))
        labels.CopyInformation(scan.source)
        sitk.WriteImage(
            labels, asked.out / f"{case_name(path)}.{'png' if scan.voxels.ndim == 2 else 'nii.gz'}"
        )
    print(json.dumps({"train_s": train_s, "scan_s": (time.perf_counter() - start) / len(paths)}))


def _first_channel(path: Path) -> sitk.Image:
    image = sitk.ReadImage(path)
    return image if image.GetNumberOfComponentsPerPixel() == 1 else sitk.VectorIndexSelectionCast(image, 0)


def _largest_pieces(labels: np.ndarray) -> np.ndarray:
    """The customary clean-up: one connected piece for each label."""
    cleaned = np.zeros_like(labels, np.uint8)
    touching = ndimage.generate_binary_structure(labels.ndim, labels.ndim)
    for value, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            pieces, _ = ndimage.label(labels[box] == value, touching)
            cleaned[box][pieces == np.bincount(pieces[pieces > 0]).argmax()] = value
    return cleaned
