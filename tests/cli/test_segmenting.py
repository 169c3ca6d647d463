import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import shapeprior
from shapeprior.io import archive
from shapeprior.io.labels import read_labels
from shapeprior.io.scans import read_image
from shapeprior.io.tables import read_table
from shapeprior.io.writing import write_image
from shapeprior.phantoms.organs import organ_cases


@pytest.fixture
def scans(organ_folder, tmp_path):
    return shutil.copytree(organ_folder / "test/images", tmp_path / "scans")


def results(out):
    return {path.name: path.read_bytes() for path in (*out.glob("labels/*"), *out.glob("*.csv"))}


def test_segment_then_score(command, organ_folder, organ_model, scans, tmp_path):
    out = tmp_path / "out"
    assert command("segment", organ_model, scans, "-o", out, "--jobs", 1, "--probabilities").status == 0
    assert list(read_table(out / "cases.csv")[0]) == ["case", "status", "message", "expected_dice"]
    assert len(read_table(out / "measurements.csv")) == 9
    model_hash = archive.digest(shapeprior.load(organ_model).segmenter)
    assert json.loads((out / "run.json").read_text())["model_sha256"] == model_hash
    core = read_image(out / "probabilities/2/organ_05.nii.gz").voxels[0]
    assert np.mean((core > 0.5) == (read_labels(out / "labels/organ_05.nii.gz").voxels == 2)) > 0.999

    scored = json.loads(command("score", out / "labels", organ_folder / "test/labels", "--json").out)
    assert scored["dice"] > 0.9
    assert (scored["cases"], len(scored["labels"]), len(scored["scores"])) == (3, 3, 9)


def test_results_do_not_depend_on_the_workers(command, organ_model, scans, tmp_path):
    for jobs in (1, 2):
        command("segment", organ_model, scans, "-o", tmp_path / str(jobs), "--jobs", jobs)
    assert len(results(tmp_path / "1")) == 5
    assert results(tmp_path / "1") == results(tmp_path / "2")


def test_bad_scans_fail_alone(command, organ_model, scans, tmp_path):
    (scans / "cut.nii.gz").write_bytes((scans / "organ_05.nii.gz").read_bytes()[:999])
    write_image(scans / "volume.nii.gz", organ_cases(1)[0].image)
    ended = command("segment", organ_model, scans, "-o", tmp_path / "out", "--jobs", 1)
    failed = {
        row["case"]: row["message"]
        for row in read_table(tmp_path / "out/cases.csv")
        if row["status"] == "failed"
    }
    assert (ended.status, failed.keys()) == (1, {"cut", "volume"})
    assert "cut.nii.gz" in ended.err and "volume.nii.gz" in failed["volume"] and "3D" in failed["volume"]
    assert len(list((tmp_path / "out/labels").iterdir())) == 3


def test_results_among_the_scans_are_not_taken_for_scans(command, organ_model, scans):
    words = "segment", organ_model, scans, "-o", scans / "out", "--jobs", 1, "--probabilities"
    command(*words)
    assert "(3 finished earlier)" in command(*words).err
    assert len(read_table(scans / "out/cases.csv")) == 3
    assert "finished earlier" not in command(*words, "--no-refine").err


def test_a_scan_without_its_start_fails_and_a_new_start_is_noticed(
    command, organ_folder, organ_model, scans, tmp_path
):
    starts = shutil.copytree(organ_folder / "test/labels", tmp_path / "starts")
    (starts / "organ_07.nii.gz").unlink()
    words = "segment", organ_model, scans, "-o", tmp_path / "out", "--jobs", 1, "--start", starts
    assert "no starting label map named organ_07" in command(*words).err
    shutil.copy(starts / "organ_06.nii.gz", starts / "organ_05.nii.gz")
    assert "(1 finished earlier)" in command(*words).err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("segment {data}/model {data}/test/images -o {data}/test", "did not write this"),
        ("segment {data}/model {data}/test/images -o {data}/model", "this is a file"),
        ("segment {data}/model {data}/nothing -o {out}", "nothing"),
        ("segment {data}/test/images/organ_05.nii.gz {data}/test/images -o {out}", "organ_05.nii.gz"),
        ("segment {data}/model {data}/test/images -o {out} --dicom-seg", "DICOM"),
        ("segment {data}/model {data}/test/images -o {out} --mirror x", "no case name matches"),
        ("segment {data}/model {data}/test/images -o {out} --spacing 1;2", "numbers between commas"),
        ("segment {data}/model {data}/test/images -o {out} --spacing 0", "spacing"),
        ("train {data}/train -o {data}/train/labels/organ_00.nii.gz", "is no model"),
        ("train {data}/train -o {out} --shape round", "choose from"),
        ("crossval {data}/train -o {data}/train", "choose another output folder"),
        ("crossval {data}/train -o {out} --cases 1", "at least 2 cases"),
        ("score {data}/train/labels {data}/test/labels", "share no case name"),
        ("demo -o {data}", "did not write this"),
    ],
)
def test_refusals_say_why_and_write_nothing(command, organ_folder, organ_model, tmp_path, words, cause):
    before = {path: path.stat().st_mtime_ns for path in organ_folder.rglob("*")}
    ended = command(*(word.format(data=organ_folder, out=tmp_path / "out") for word in words.split()))
    assert ended.status == 2 and cause in ended.err
    assert before == {path: path.stat().st_mtime_ns for path in organ_folder.rglob("*")}
    assert not (tmp_path / "out").exists()


def test_a_missing_prediction_scores_zero_in_valid_json(command, organ_folder, tmp_path):
    predicted = shutil.copytree(organ_folder / "test/labels", tmp_path / "predicted")
    (predicted / "organ_06.nii.gz").unlink()
    ended = command("score", predicted, organ_folder / "test/labels", "--json")
    scored = json.loads(ended.out, parse_constant=pytest.fail)
    assert ended.status == 1 and "organ_06" in ended.err
    assert [(row["dice"], row["hd95"]) for row in scored["scores"][2:4]] == [(1, 0), (0, float("inf"))]
    assert "Dice 0.667 (worst 0.000)" in command("score", predicted, organ_folder / "test/labels").out


def test_crossval_writes_the_labels_that_it_scored(command, organ_folder, tmp_path):
    data, out = shutil.copytree(organ_folder / "train", tmp_path / "data"), tmp_path / "out"
    for path in data.glob("*/organ_03.nii.gz"):
        image = read_image(path)
        write_image(path, shapeprior.Image(image.grid, image.voxels[:, ::-1]))
    assert command("crossval", data, "-o", out, "--folds", 2, "--mirror", "*3").status == 0
    cases, scores = read_table(out / "cases.csv"), shapeprior.score(out / "labels", data / "labels")
    assert {row["case"]: row.number("dice") for row in cases} == pytest.approx(
        {name: case.dice for name, case in scores.cases.items()}
    )
    assert {row["fold"] for row in cases} == {"1", "2"} and scores.summary["worst_dice"] > 0.85
    assert "limits of agreement" in (out / "report.html").read_text("utf-8")


def test_the_demo_segments_and_grades(command, tmp_path, in_browser):
    assert command("demo", "-o", tmp_path / "demo").status == 0
    assert min(row.number("dice") for row in read_table(tmp_path / "demo/scores.csv")) > 0.8
    shown = in_browser(
        tmp_path / "demo/report.html",
        "return [document.querySelectorAll('.plane').length, document.body.innerText]",
    )
    assert shown[0] == 18 and "fat_thickness_mm" in shown[1] and "cortex" in shown[1]


def test_help_loads_no_numerical_library():
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "shapeprior", "--help"], capture_output=True, text=True
    )
    assert "segment" in ended.stdout and "numpy" not in ended.stderr


@pytest.mark.skipif(os.name != "posix", reason="relies on POSIX folders")
def test_compiling_is_announced_once_even_with_nowhere_to_keep_the_result(tmp_path):
    """Files in place of the two cache folders stop even root from writing there."""
    (tmp_path / "loop.py").write_text(
        "from shapeprior.compiled import kernel\n"
        "def twice(x): return 2 * x\n"
        "twice.__module__ = 'shapeprior.errors'\n"
        "print(kernel(twice)(21))\n"
    )
    (tmp_path / "__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"HOME": str(tmp_path / "loop.py"), "TMPDIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, tmp_path / "loop.py"], env=environment, capture_output=True, text=True
        )
        for _ in range(2)
    )
    assert first.stdout == second.stdout == "42\n"
    assert "Compiling" in first.stderr and not second.stderr
