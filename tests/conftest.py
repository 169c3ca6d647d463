import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which the project does not carry."""
    if "SHAPEPRIOR_DATA" not in os.environ:
        pytest.skip("SHAPEPRIOR_DATA is not set")
    return Path(os.environ["SHAPEPRIOR_DATA"])


@pytest.fixture
def command(capsys, caplog):
    """Run `shapeprior` in this process, and give its `status`, `out` and `err`."""
    from shapeprior.cli.main import main

    def run(*words):
        caplog.clear()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        printed = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code or 0, out=printed.out, err=printed.err + caplog.text)

    return run


@pytest.fixture(scope="session")
def organ_folder(tmp_path_factory):
    """Synthetic 2D scans: five in train/ and three in test/. Tests must not change them."""
    from shapeprior.io.writing import write_image, write_labels
    from shapeprior.phantoms.organs import organ_cases

    folder = tmp_path_factory.mktemp("organs")
    for number, case in enumerate(organ_cases(8, ndim=2)):
        part = folder / ("train" if number < 5 else "test")
        write_image(part / "images" / f"{case.name}.nii.gz", case.image)
        write_labels(part / "labels" / f"{case.name}.nii.gz", case.labels)
    return folder


@pytest.fixture(scope="session")
def organ_model(organ_folder):
    """The file of the default model of `organ_folder`."""
    import shapeprior

    shapeprior.train(organ_folder / "train").save(organ_folder / "model")
    return organ_folder / "model"


@pytest.fixture
def in_browser(tmp_path):
    """Open a page in Chromium, run the body of an async function there, and give what it returns."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")

    def run(page, script):
        watch = "<script>const errors = []; onerror = (message) => errors.push(message)</script>"
        probe = f"""<script>(async () => {{ {script} }})().catch((error) => errors.push(`${{error}}`)).then(
            (value) => document.documentElement.dataset.probed = JSON.stringify([value, errors]))</script>"""
        copy = tmp_path / "probed.html"
        copy.write_bytes(page.read_bytes().replace(b"<head>", f"<head>{watch}".encode(), 1) + probe.encode())
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
        flags += " disable-component-update virtual-time-budget=3000 window-size=1280,900 dump-dom"
        flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
        words = [
            chromium,
            *(f"--{flag}" for flag in flags.split()),
            f"--user-data-dir={tmp_path / 'profile'}",
        ]
        dom = subprocess.run(
            [*words, copy.as_uri()], capture_output=True, encoding="utf-8", timeout=120
        ).stdout
        value, errors = json.loads(html.unescape(re.search('data-probed="(.*?)"', dom)[1]))
        assert not errors
        return value

    return run
