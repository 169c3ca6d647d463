import shutil

import numpy as np
import PIL.Image
import pytest
from matplotlib import pyplot

import shapeprior
from shapeprior.api.grading_middles import write_phantoms
from shapeprior.io.labels import read_labels
from shapeprior.io.scans import read_image
from shapeprior.io.tables import read_table

COLUMNS = (
    "back_area_mm2,tail_area_mm2,meat_area_mm2,fat_area_mm2,fat_thickness_mm,"
    "tail1_meat_pct,tail2_meat_pct,tail3_meat_pct,"
)
QUICK = ("--jobs", 1, "--no-labels", "--no-pictures")


@pytest.fixture(scope="module")
def pigs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pigs")
    write_phantoms(folder, range(4), slices=8, spacing=(1.3, 1.3, 5))
    return folder


@pytest.fixture(scope="module")
def weighed(pigs, tmp_path_factory):
    return shapeprior.grade_all(pigs / "images", tmp_path_factory.mktemp("whole"), whole=True, jobs=1).folder


def test_a_batch_writes_tables_labels_pictures_and_a_page(command, pigs, tmp_path, in_browser):
    out = tmp_path / "out"
    shutil.copy(pigs / "labels/middle_000.nii.gz", tmp_path / "mask.nii.gz")
    words = ("grade", pigs / "images", tmp_path / "mask.nii.gz", "-o", out, "--jobs", 1)
    assert command(*words).status == 1
    cases = read_table(out / "cases.csv")
    assert [case["status"] for case in cases] == ["failed"] + ["ok"] * 4
    assert "mask.nii.gz: it is not in Hounsfield units" in cases[0]["message"]
    assert (out / "slices.csv").read_text().startswith("case,z_mm," + COLUMNS)
    assert (out / "grades.csv").read_text().startswith("case," + COLUMNS)
    assert [row.number("z_mm") for row in read_table(out / "slices.csv")[:3]] == [0, 5, 10]
    for found, true in zip(read_table(out / "grades.csv"), read_table(pigs / "truth.csv"), strict=True):
        assert found.number("meat_area_mm2") == pytest.approx(true.number("meat_area_mm2"), rel=0.02)
    labels = read_labels(out / "labels/middle_001.nii.gz")
    assert labels.grid.matches(read_image(pigs / "images/middle_001.nii.gz").grid)
    assert {15, 22, 32, 42} < set(labels.values)
    with PIL.Image.open(out / "pictures/middle_001.png") as picture:
        red, green, _ = np.asarray(picture, int).transpose(2, 0, 1)
    assert min((green - red > 100).sum(), (red - green > 100).sum()) > 50
    assert "4 finished earlier" in command(*words).err
    script = """await new Promise((loaded) => addEventListener("load", loaded));
        const drawn = [...document.images].filter((image) => image.naturalWidth > 400);
        return [drawn.length, document.querySelectorAll(".case svg").length,
                document.querySelector("#cases tbody td").textContent]"""
    assert in_browser(out / "report.html", script) == [12, 16, "mask"]


def test_workers_give_the_same_tables(command, pigs, weighed, tmp_path):
    assert command("grade", pigs / "images", "-o", tmp_path, "--whole", *QUICK[2:], "--jobs", 2).status == 0
    assert (tmp_path / "grades.csv").read_text() == (weighed / "grades.csv").read_text()
    assert not list(tmp_path.glob("labels/*")) + list(tmp_path.glob("pictures/*"))


def test_a_cluster_gives_the_same_files(command, pigs, weighed, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path / "dask"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster:
        words = ("grade", pigs / "images", "--whole", "--scheduler", cluster.scheduler_address)
        assert command(*words, "-o", tmp_path / "out").status == 0
    for name in (
        "cases.csv",
        "grades.csv",
        "slices.csv",
        "labels/middle_003.nii.gz",
        "pictures/middle_000.png",
    ):
        assert (tmp_path / "out" / name).read_bytes() == (weighed / name).read_bytes()


def test_a_calibration_from_a_spreadsheet_is_applied(command, pigs, weighed, tmp_path):
    lean = {row["case"]: 0.9 * row.number("lean_pct") + 24 for row in read_table(weighed / "grades.csv")}
    lines = [f"{case.upper()}.nii.gz;{value:.4f}" for case, value in lean.items()]
    table = tmp_path / "dissected.csv"
    table.write_text("\n".join(["Pig;Lean %", *(line[:-6] + line[-6:].replace(".", ",") for line in lines)]))
    fitted = command("calibrate", weighed, table, "-o", tmp_path / "line", "--carcass")
    assert "lean = 24.00 + 0.9000" in fitted.out
    assert "RMSE 0.00" in fitted.out
    words = (
        "grade",
        pigs / "images/middle_002.nii.gz",
        "-o",
        tmp_path / "out",
        "--calibration",
        tmp_path / "line",
    )
    assert command(*words, "--whole", *QUICK).status == 0
    (row,) = read_table(tmp_path / "out/grades.csv")
    assert row.number("calibrated_lean_pct") == pytest.approx(lean["middle_002"], abs=0.001)
    assert row["eu_class"] == "U"
    assert "is for carcasses" in command(*words).err
    assert "classifier 'adaptive'" in command(*words, "--whole", "--thresholds", "0,120").err


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["0,50%", "1,52 %", "2,54", "3,"], "at least 4"),
        (["0,0.5", "1,0.52", "2,0.54", "3,0.6"], "percentages"),
        (["0,50", "1,52", "1,54", "3,55"], "keep one"),
        (["0,50", "1,52", "2,54", "3,55", "9,55"], "middle_009 cannot be found"),
    ],
)
def test_unusable_dissections_are_refused(command, weighed, tmp_path, rows, cause):
    (tmp_path / "lean.csv").write_text("case,lean_pct\n" + "".join(f"middle_00{row}\n" for row in rows))
    refused = command("calibrate", weighed, tmp_path / "lean.csv", "-o", tmp_path / "line")
    assert (refused.status, cause in refused.err, (tmp_path / "line").exists()) == (2, True, False)


def test_a_trained_classifier_grades(command, pigs, tmp_path):
    trained = command("train-tissue", pigs, "-o", tmp_path / "rule", "--method", "qda")
    agreements = [float(line.split()[-1]) for line in trained.out.splitlines()[1:]]
    assert (len(agreements), min(agreements) > 0.98) == (8, True)
    found = shapeprior.grade(pigs / "images/middle_000.nii.gz", classifier=tmp_path / "rule").means
    assert found["classifier"].startswith("qda")
    true = read_table(pigs / "truth.csv")[0].number("meat_area_mm2")
    assert found["meat_area_mm2"] == pytest.approx(true, rel=0.02)
    assert "mark no fat" in command("train-tissue", pigs, "-o", tmp_path / "other", "--fat-label", 9).err


def test_labels_are_straightened_along_and_back(command, pigs, tmp_path):
    scan, muscles = pigs / "images/middle_001.nii.gz", pigs / "labels/middle_001.nii.gz"
    assert command("straighten", scan, "-o", tmp_path / "flat.nii.gz", "--labels", muscles).status == 0
    moved = tmp_path / "flat_labels.nii.gz"
    assert command("straighten", scan, "-o", tmp_path / "back.nrrd", "--back", moved).status == 0
    true = read_labels(muscles)
    there, back = read_labels(moved, true.grid).voxels, read_labels(tmp_path / "back.nrrd", true.grid).voxels
    assert (there != true.voxels).sum() > 10 * (back != true.voxels).sum()
    assert np.median(read_image(tmp_path / "flat.nii.gz").voxels[0][there == 3]) > 40


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("grade images -o OUT --whole --length 150", "give only one"),
        ("grade images -o OUT --length 18", "give millimetres"),
        ("grade images -o OUT --classifier lda", "train-tissue"),
        ("grade images -o OUT --classifier adaptive --thresholds 0,120", "give only one"),
        ("grade images -o OUT --thresholds 120,0", "in that order"),
        ("straighten images/middle_000.nii.gz -o images/middle_000.nii.gz", "overwrite"),
        ("train-tissue . -o labels/middle_000.nii.gz", "overwrite"),
        ("train-tissue . -o OUT --method svm", "lda or qda"),
        ("phantom -o .", "exists already"),
    ],
)
def test_calls_that_make_no_sense_are_refused(command, pigs, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(pigs)
    refused = command(*(tmp_path / "out" if word == "OUT" else word for word in words.split()))
    assert (refused.status, cause in refused.err, (tmp_path / "out").exists()) == (2, True, False)


def test_python_grades_an_array_and_shows_the_result():
    made = shapeprior.phantom(slices=8, spacing=(1.3, 1.3, 5))
    result = shapeprior.grade(made.image.voxels[0].T, spacing=(5, 1.3, 1.3))
    assert result.means == shapeprior.grade(made.image).means
    assert repr(result).startswith(f"Grade(ok: back {result.means['back_area_mm2']:.0f} mm²")
    figure = result.plot()
    assert [len(axes.lines) for axes in figure.axes] == [0, 4, 3, 2, 0]
    pyplot.close(figure)
