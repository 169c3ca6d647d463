"""How batches scale with scans, workers and scan size, and what kills do to them. The scans are synthetic."""

import argparse
import cProfile
import pstats
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from harness import SHAPEPRIOR, Run, environment, linked_copies, machine, run

import shapeprior
from shapeprior import Grid, Image, LabelMap
from shapeprior.io.writing import write_image
from shapeprior.phantoms.organs import organ_cases


class Study:
    """A trained model, and batches of any size for it."""

    def __init__(self, folder: Path, scans: int, ndim: int):
        self.folder, self.size, self.cases = folder, scans, organ_cases(26, ndim)
        shapeprior.train(self.cases[20:]).save(folder / "model")
        for case in self.cases[:20]:
            write_image(folder / "originals" / f"{case.name}.nii.gz", case.image)
        self.segment(folder / "originals")

    def scans(self, count: int) -> Path:
        place = self.folder / f"scans{count}"
        return (
            place if place.exists() else linked_copies(sorted(self.folder.glob("originals/*")), count, place)
        )

    def segment(self, scans: Path, *options: object, threads: int | None = None) -> tuple[Run, Path]:
        out = Path(tempfile.mkdtemp(dir=self.folder))
        return run(
            *SHAPEPRIOR, "segment", self.folder / "model", scans, "-o", out, *options, threads=threads
        ), out


def same_results(first: Path, second: Path) -> str:
    def results(out: Path) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in (*out.glob("labels/*"), *out.glob("*.csv"))}

    return "identical labels and tables" if results(first) == results(second) else "DIFFERENT RESULTS"


def many(study: Study) -> None:
    for count in (study.size, 10 * study.size):
        finished, out = study.segment(study.scans(count))
        page = (out / "report.html").stat().st_size / 1e6
        print(
            f"{count} scans: {1000 * finished.seconds / count:.1f} ms a scan "
            f"({1000 * finished.cpu_seconds / count:.1f} of CPU), "
            f"{finished.megabytes:.0f} MB, page {page:.1f} MB"
        )


def report(study: Study) -> None:
    """By profile, since the difference between two runs would drown in their noise."""
    model, scans = shapeprior.load(study.folder / "model"), study.scans(study.size)
    model.segment_all(study.scans(1), study.folder / "warm", jobs=1)
    with cProfile.Profile(time.process_time) as profile:
        model.segment_all(scans, study.folder / "profiled", jobs=1)
    timed = pstats.Stats(profile).get_stats_profile()
    spent = sum(timed.func_profiles[name].cumtime for name in ("planes", "preview", "write_segment_page"))
    print(
        f"The report takes {1000 * spent / study.size:.1f} ms a scan, {spent / timed.total_tt:.1%} of a batch"
    )


def workers(study: Study) -> None:
    scans = study.scans(2 * study.size)
    compare_workers("Local", *(study.segment(scans, "--jobs", count, threads=1) for count in (1, 2)))


def dask(study: Study) -> None:
    runs = []
    for count in (1, 2):
        with cluster(count) as address:
            study.segment(study.scans(8), "--scheduler", address)
            runs.append(study.segment(study.scans(2 * study.size), "--scheduler", address))
    compare_workers("Dask", *runs)


def compare_workers(kind: str, one: tuple[Run, Path], two: tuple[Run, Path]) -> None:
    print(
        f"{kind}: one worker {one[0].seconds:.1f} s, two {two[0].seconds:.1f} s, "
        f"{one[0].seconds / two[0].seconds:.2f} times as fast; {same_results(one[1], two[1])}"
    )


@contextmanager
def cluster(count: int) -> Iterator[str]:
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    started = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *words, *local], env=environment(1), stderr=subprocess.DEVNULL
        )
        for words in (
            ["scheduler", f"--port={port}"],
            ["worker", address, f"--nworkers={count}", "--nthreads=1"],
        )
    ]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(count, timeout=60)
        yield address
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()


def large(study: Study) -> None:
    case, random = study.cases[0], np.random.default_rng(0)
    grid, small = Grid.regular((512, 512, 600), case.labels.grid.spacing), case.image.voxels[0]
    place = tuple(
        slice(start, start + size) for start, size in zip((300, 150, 400), small.shape, strict=True)
    )
    voxels, truth = np.empty(grid.shape, np.int16, "F"), np.zeros(grid.shape, np.uint8, "F")
    for plane in voxels.T:
        plane[:] = random.normal(np.median(small), 0.2 * np.median(small), plane.shape)
    voxels[place], truth[place] = small, case.labels.voxels
    write_image(study.folder / "large.nii.gz", Image(grid, voxels))
    finished, out = study.segment(study.folder / "large.nii.gz")
    dice = shapeprior.score(out / "labels/large.nii.gz", LabelMap(grid, truth)).dice
    print(
        f"A small organ in 512 × 512 × 600: Dice {dice:.3f}, {finished.seconds:.1f} s, "
        f"{finished.megabytes:.0f} MB, of which the scan as float32 would be {4 * voxels.size / 2**20:.0f}"
    )


def kills(study: Study) -> None:
    scans, out, random = study.scans(study.size), study.folder / "killed", np.random.default_rng(0)
    (unbroken, whole), (shortest, _) = study.segment(scans), study.segment(study.scans(1))
    command = [*SHAPEPRIOR, "segment", study.folder / "model", scans, "-o", out]
    finished, landed = [], 0
    for _ in range(20):
        process = subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL)
        time.sleep(random.uniform(0.3 * shortest.seconds, shortest.seconds + unbroken.seconds / 8))
        process.kill()
        landed += process.wait() < 0
        finished.append(len(list(out.glob("labels/*"))))
    run(*command)
    print(f"{landed} kills, with {finished} cases done: {same_results(whole, out)}")


def main() -> None:
    parts = {part.__name__: part for part in (many, report, workers, dask, large, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument(
        "--scans", type=int, default=200, help="the smaller batch; the larger has ten times as many"
    )
    parser.add_argument("--ndim", type=int, choices=[2, 3], default=3, help="2 is quicker")
    asked = parser.parse_args()
    if asked.ndim == 2 and "large" in asked.parts:
        parser.error("the part `large` needs --ndim 3")
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        study = Study(Path(folder), asked.scans, asked.ndim)
        for name in asked.parts:
            parts[name](study)


if __name__ == "__main__":
    main()
