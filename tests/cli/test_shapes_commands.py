import csv
import json

import numpy as np
import pytest
import trimesh
from matplotlib import pyplot

from shapeprior.api.shapes.dictionary import shape_dictionary
from shapeprior.api.shapes.effects import compare_shapes, regress_shapes
from shapeprior.api.shapes.landmarks import read_landmarks, write_landmarks
from shapeprior.api.shapes.pca import shape_pca
from shapeprior.api.shapes.quality import shape_quality
from shapeprior.geometry.grid import Grid
from shapeprior.io.writing import write_labels
from shapeprior.phantoms.bones import Bone
from shapeprior.shapes.specimens import Specimens

NAMES = ("</script><i>$^$", *(f"skull{number}" for number in range(1, 24)))


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def skulls(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("skulls") / "skulls.csv"
    points = rng.normal(0, 10, (8, 2)) + rng.normal(0, 0.3, (24, 8, 2))
    points[16:, 0] += 1.5
    points[5, 3] += 6
    write_landmarks(
        Specimens(NAMES, tuple("abcdefgh"), points, {"group": tuple(np.repeat(list("xyz"), 8))}), path
    )
    return path


def test_pca_prints_json_and_writes_tables_that_rebuild_the_shapes(command, skulls, tmp_path):
    printed = json.loads(command("shapes", "pca", skulls, "--json", "-o", tmp_path).out)
    assert sum(printed["percent_variance"]) == pytest.approx(100) and printed["outliers"] == ["skull5"]
    assert read_landmarks(tmp_path / "mean.csv").points[0] == pytest.approx(np.array(printed["mean"]))
    modes, scores = read_landmarks(tmp_path / "modes.csv"), rows(tmp_path / "scores.csv")
    tangents = np.tensordot([[float(row[name]) for name in modes.names] for row in scores], modes.points, 1)
    assert np.linalg.norm(tangents, axis=(1, 2)) == pytest.approx(printed["distance_to_mean"])


def test_the_slider_moves_the_shape_and_names_stay_text(command, skulls, tmp_path, in_browser):
    command("shapes", "pca", skulls, "-o", tmp_path)
    script = """
        const [canvas, menu, slider] = document.querySelectorAll(".viewer :is(canvas, select, input)");
        const pictures = [canvas.toDataURL()];
        slider.value = -3; slider.oninput(); pictures.push(canvas.toDataURL());
        menu.selectedIndex = 1; menu.onchange(); pictures.push(canvas.toDataURL());
        const names = [...document.querySelectorAll("td:first-child")].map((cell) => cell.textContent);
        return [new Set(pictures).size, names];
    """
    pictures, names = in_browser(tmp_path / "report.html", script)
    assert pictures == 3 and names[0] == "skull5" and set(names) == set(NAMES)


def test_a_saved_dictionary_codes_specimens_as_the_new_one_did(command, skulls, tmp_path):
    command("shapes", "dictionary", skulls, "--atoms", 5, "--active", 2, "-o", tmp_path / "a")
    command("shapes", "dictionary", skulls, "--model", tmp_path / "a/dictionary.model", "-o", tmp_path / "b")
    assert rows(tmp_path / "a/codes.csv") == rows(tmp_path / "b/codes.csv")
    rebuilt = read_landmarks(tmp_path / "b/reconstructions.csv").points
    assert np.abs(rebuilt - read_landmarks(skulls).points).mean() < 0.25


def test_compare_tests_all_groups_and_then_each_pair(command, skulls, tmp_path):
    printed = json.loads(command("shapes", "compare", skulls, "--json", "-o", tmp_path).out)
    assert printed["p_value"] == float(rows(tmp_path / "tests.csv")[0]["p_value"]) < 0.01
    assert {pair["term"]: pair["p_holm"] < 0.05 for pair in printed["pairs"]} == {
        "x to y": False,
        "x to z": True,
        "y to z": True,
    }


def test_files_are_groups_and_a_table_gives_covariates(command, skulls, tmp_path):
    points = read_landmarks(skulls).points
    write_landmarks(points[8:16], tmp_path / "young.tps")
    write_landmarks(points[16:], tmp_path / "old", "pts")
    result = compare_shapes([tmp_path / "young.tps", tmp_path / "old"])
    assert list(result.changes) == ["old to young"] and result.p_value < 0.01
    lines = [f"{name};{n // 16},5" for n, name in enumerate(NAMES)]
    (tmp_path / "ages.csv").write_text("Ages\nCase;Age Years\n" + "\n".join(lines[::-1]))
    command(
        "shapes", "regress", skulls, "--table", tmp_path / "ages.csv", "--on", "Age Years", "-o", tmp_path
    )
    assert float(rows(tmp_path / "tests.csv")[0]["p_value"]) < 0.01


def test_masks_become_landmarks_meshes_and_a_surface_that_turns(command, tmp_path, in_browser):
    rng, out = np.random.default_rng(0), tmp_path / "out"
    for name in "ba":
        write_labels(
            tmp_path / f"masks/{name}.nii.gz", Bone.random(rng).mask(Grid.regular((30,) * 3, 2.0, -29))
        )
    assert (
        command(
            "shapes", "correspond", tmp_path / "masks", "--points", 90, "--meshes", "ply", "-o", out
        ).status
        == 0
    )
    assert list(rows(out / "landmarks.csv")[0]) == ["specimen", "landmark", "x", "y", "z"]
    found, mesh = read_landmarks(out), trimesh.load(out / "meshes/b.ply", process=False)
    assert found.names == ("a", "b") and found.points[1] == pytest.approx(mesh.vertices, abs=1e-4)
    assert mesh.is_watertight and mesh.volume > 0 and np.array_equal(mesh.faces, found.cells)

    again = tmp_path / "again"
    command(
        "shapes",
        "correspond",
        tmp_path / "masks/b.nii.gz",
        "--model",
        out / "correspondence.model",
        "--meshes",
        "stl",
        "-o",
        again,
    )
    assert np.linalg.norm(read_landmarks(again).points[0] - found.points[1], axis=1).mean() < 1
    assert trimesh.load(again / "meshes/b.stl").volume == pytest.approx(mesh.volume, rel=0.02)
    script = """
        const canvas = document.querySelector("canvas"), before = canvas.toDataURL();
        canvas.onpointermove({ buttons: 1, movementX: 40, movementY: 10 });
        return before !== canvas.toDataURL();
    """
    assert in_browser(out / "report.html", script)


def test_quality_writes_its_curves(command, skulls, tmp_path):
    command("shapes", "quality", skulls, "-o", tmp_path)
    compactness = [float(row["compactness_pct"]) for row in rows(tmp_path / "quality.csv")]
    assert compactness[1:5] == pytest.approx(shape_pca(skulls).percent_variance.cumsum()[:4], abs=0.1)


def test_no_command_overwrites_its_input(command, skulls, tmp_path):
    (given := tmp_path / "scores.csv").write_bytes(skulls.read_bytes())
    for name, out in (("pca", tmp_path), ("compare", tmp_path), ("convert", given)):
        refused = command("shapes", name, given, "-o", out)
        assert refused.status == 2 and "would overwrite" in refused.err
    assert given.read_bytes() == skulls.read_bytes() and list(tmp_path.iterdir()) == [given]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dictionary", "--atoms", 99], "at most 24 atoms"),
        (["dictionary", "--atoms", 3, "--model", "m"], "leave out --atoms"),
        (["quality", "--shape", "level-set"], "no model of landmarks"),
        (["quality", "--cases", 3], "are for masks"),
        (["pca", "--missing", "guess"], "no rule 'guess'"),
        (["convert"], "which format"),
    ],
)
def test_options_that_do_not_apply_are_refused(command, skulls, tmp_path, words, message):
    refused = command("shapes", *words, skulls, "-o", tmp_path)
    assert refused.status == 2 and message in refused.err


@pytest.mark.parametrize(
    "analyse", [shape_pca, shape_dictionary, compare_shapes, regress_shapes, shape_quality]
)
def test_results_describe_and_draw_themselves(skulls, analyse):
    result = analyse(skulls)
    figure = result.plot()
    figure.canvas.draw()
    assert "24 " in repr(result) and len(repr(result)) < 200
    assert len(figure.axes) > 1 and all(axes.has_data() for axes in figure.axes)
    pyplot.close(figure)
