"""What the benchmarks share: the data folder, timed commands, and tables."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SETS = ("hippocampus", "corpus_callosum", "acdc")
SHAPEPRIOR = (sys.executable, "-m", "shapeprior")

# A child's peak memory starts from its parent's, so a small go-between starts the command.
_GO_BETWEEN = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Run:
    """A finished command. `megabytes` is the peak resident memory of its largest process."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def data_folder(name: str) -> Path:
    if "SHAPEPRIOR_DATA" not in os.environ:
        sys.exit(f"Set SHAPEPRIOR_DATA to the folder that holds {name}.")
    return Path(os.environ["SHAPEPRIOR_DATA"], name).absolute()


def environment(threads: int | None = None) -> dict[str, str]:
    """Ours, with OpenBLAS free to choose its fastest code, and with Python free to keep its bytecode."""
    slowing = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if name not in slowing}
    return kept if threads is None else kept | {"OMP_NUM_THREADS": str(threads)}


def run(*command: object, threads: int | None = None) -> Run:
    """Time a whole command, on Linux."""
    words = [sys.executable, "-S", "-c", _GO_BETWEEN, *map(str, command)]
    finished = subprocess.run(words, env=environment(threads), capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"{' '.join(words[4:])} failed:\n{finished.stderr}")
    *output, figures = finished.stdout.splitlines()
    return Run(*map(float, figures.split()), "\n".join(output))


def linked_copies(scans: list[Path], count: int, folder: Path) -> Path:
    """A folder of `count` scans, which repeats the given ones under new names."""
    folder.mkdir()
    for number in range(count):
        scan = scans[number % len(scans)]
        (folder / f"copy{number:05d}-{scan.name}").symlink_to(scan)
    return folder


def machine() -> str:
    about = dict(
        (part.strip() for part in line.split(":", 1))
        for line in Path("/proc/cpuinfo").read_text().splitlines()
        if ":" in line
    )
    bfloat16 = "with" if "avx512_bf16" in about.get("flags", "") else "without"
    return (
        f"{about.get('model name', 'A processor')}, {len(os.sched_getaffinity(0))} cores, {bfloat16} bfloat16"
    )


def print_markdown(rows: list[dict[str, object]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([str(row.get(name, "")) for name in columns] for row in rows)]
    print("".join(f"| {' | '.join(line)} |\n" for line in lines), flush=True)
