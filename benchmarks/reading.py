"""Time and memory of reading scans, beside SimpleITK's, on a synthetic CT. Needs no data set.

usage: python benchmarks/reading.py
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK
from harness import SHAPEPRIOR, machine, print_markdown, run
from scipy import ndimage

from shapeprior.io.dicom import headers
from shapeprior.io.scans import read_image

REPEATS = 5
PEER = """
import sys, os, SimpleITK
path = sys.argv[1]
files = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(path) if os.path.isdir(path) else path
image = SimpleITK.ReadImage(files)
voxels = SimpleITK.GetArrayViewFromImage(image)
print(voxels.min(), voxels.max())
"""


def body(slices: int) -> np.ndarray:
    """(slices, 512, 512) HU: a noisy disc in air, which compresses about as a real CT does."""
    disc = np.hypot(*(np.indices((512, 512)) - 256)) < 180
    noise = ndimage.uniform_filter(np.random.default_rng(0).normal(0, 30, (20, 512, 512)), (1, 2, 2))
    return np.resize(np.where(disc, 40 + noise, -1000 + noise / 4).astype(np.int16), (slices, 512, 512))


def write_series(folder: Path, voxels: np.ndarray, syntax: str) -> Path:
    """Each slice has the header of a real scanner's, with its 250 attributes, from pydicom's samples."""
    folder.mkdir()
    dataset = pydicom.examples.ct
    for number, pixels in enumerate(voxels):
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        dataset.set_pixel_data(pixels + np.int16(1024), "MONOCHROME2", 16)
        dataset.ImagePositionPatient, dataset.InstanceNumber = [0, 0, 2 * number], number + 1
        if syntax == "JPEG 2000":
            import imagecodecs

            encoded = imagecodecs.jpeg2k_encode(pixels + np.int16(1024), codecformat="J2K", reversible=True)
            dataset.PixelData = pydicom.encaps.encapsulate([encoded])
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
        dataset.save_as(folder / f"{number}.dcm")
    return folder


def write_file(path: Path, voxels: np.ndarray) -> Path:
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(voxels), path, useCompression=True)
    return path


def read_ours(path: Path) -> np.ndarray:
    headers._parsed.cache_clear()
    return read_image(path).voxels[0].T


def read_peer(path: Path) -> SimpleITK.Image:
    return SimpleITK.ReadImage(
        SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(path) if path.is_dir() else path
    )


def cpu_seconds(read, path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def compare(title: str, path: Path) -> dict[str, object]:
    if not np.array_equal(read_ours(path), SimpleITK.GetArrayFromImage(read_peer(path))):
        sys.exit(f"{title}: the two readers disagree")
    calls = np.min([[cpu_seconds(read, path) for read in (read_ours, read_peer)] for _ in range(REPEATS)], 0)
    commands = (*SHAPEPRIOR, "info", path), (sys.executable, "-c", PEER, path)
    ours, peer = (
        min((run(*words) for _ in range(REPEATS)), key=lambda r: r.cpu_seconds) for words in commands
    )
    return {
        "Scan": title,
        "Call, CPU s": f"{calls[0]:.2f} / {calls[1]:.2f}",
        "Command, CPU s": f"{ours.cpu_seconds:.2f} / {peer.cpu_seconds:.2f}",
        "Command, s": f"{ours.seconds:.2f} / {peer.seconds:.2f}",
        "Command, peak MB": f"{ours.megabytes:.0f} / {peer.megabytes:.0f}",
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scans = {
            "DICOM, 300 slices": write_series(folder / "plain", body(300), "plain"),
            "DICOM, JPEG 2000, 20 slices": write_series(folder / "packed", body(20), "JPEG 2000"),
            **{
                f"{suffix}, 140 slices": write_file(folder / f"ct{suffix}", body(140))
                for suffix in (".nii.gz", ".mha", ".nrrd")
            },
        }
        print(f"{machine()}. 512 × 512 slices; shapeprior / SimpleITK, the best of {REPEATS}.\n")
        print_markdown([compare(title, path) for title, path in scans.items()])


if __name__ == "__main__":
    main()
