"""A batch whose scans are words that say how each case behaves. It also runs as a command."""

import errno
import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

from shapeprior.batch.runner import run_batch
from shapeprior.batch.task import Outcome, Task
from shapeprior.errors import InputError
from shapeprior.io.sources import ScanSource


class Model:
    """Notes each time that a process unpacks it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        self.log = state["log"]
        with self.log.open("a") as file:
            print(os.getpid(), file=file)


def work(model, factor, scan, folder):
    word = scan.paths[0].read_text()
    (folder / "labels").mkdir(exist_ok=True)
    with (folder / "labels" / f"{scan.name}.txt").open("w", buffering=1) as file:
        print(word, file=file)
        if word == "broken":
            raise InputError("it is broken")
        if word == "bug":
            raise KeyError("x")
        if word == "lethal":
            os.kill(os.getpid(), signal.SIGKILL)
        if word == "large" and (scan.paths[0].parents[1] / "full").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if word == "slow":
            time.sleep(0.03)
        print(len(word) * factor, file=file)
    return Outcome("ok", tables={"sizes.csv": [{"size": len(word) * factor / 7}]})


def run(scans, out, factor=1, **workers):
    sources = [ScanSource(path.name, (path,)) for path in sorted(scans.iterdir())]
    toy = partial(work, Model(scans.parent / "unpacked"), factor)
    task = Task("Toying", toy, {"command": "toy", "factor": factor}, {"sizes.csv": ["size"]})
    return run_batch(task, sources, out, **workers)


if __name__ == "__main__":
    import toy_work

    toy_work.run(
        Path(sys.argv[1]), Path(sys.argv[2]), jobs=2, progress=lambda *step: print(*step, flush=True)
    )
