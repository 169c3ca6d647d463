"""Each tutorial's sh and python blocks run in order, in an empty folder, as a reader would run them."""

import os
import re
import subprocess
import sys
import sysconfig
from itertools import groupby
from pathlib import Path

import pytest

TUTORIALS = sorted((Path(__file__).parents[1] / "docs" / "tutorials").glob("*.md"))
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-W", "error", "-c"]}


@pytest.fixture
def environment(tmp_path_factory):
    """As after a plain install: the command is on the path, and what only the extras bring is hidden."""
    hidden = tmp_path_factory.mktemp("hidden")
    for package in ("SimpleITK", "dask", "distributed", "napari", "sklearn"):
        (hidden / f"{package}.py").write_text("raise ModuleNotFoundError('a plain install lacks it')")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    return os.environ | {"PATH": path, "PYTHONPATH": str(hidden)}


@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda path: path.stem)
def test_the_tutorial_runs(tutorial, environment, tmp_path):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```$", tutorial.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for language, neighbours in groupby(blocks, lambda block: block[0]):
        code = "\n".join(text for _, text in neighbours)
        ran = subprocess.run(
            [*RUNNERS[language], code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ran.returncode == 0, f"{code}\n{ran.stderr}"
    assert list(tmp_path.rglob("report.html")), "a tutorial ends with a report to look at"
