import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shapeprior.api.shapes.landmarks import as_specimens, read_landmarks, write_landmarks
from shapeprior.errors import InputError
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.specimens import MAX_LANDMARKS, Specimens

POINTS = np.array([[[1.5, -2], [3, 4.25], [-5, 6]], [[1, -2.5], [3.5, 4], [-5, 7]]])
CLEAN = "specimen,landmark,x,y,group\n" + "".join(
    f"{name},{k + 1},{x},{y},{group}\n"
    for name, group, rows in zip("ab", "fm", POINTS, strict=True)
    for k, (x, y) in enumerate(rows)
)
FORMATS = ["csv", "tps", "fcsv", "mrk.json", "pts"]
quick = settings(max_examples=30, deadline=None, derandomize=True)


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def markups(points, system="LPS", labels=None, statuses=None, **more):
    control_points = [
        {"label": label, "position": point, "positionStatus": status}
        for point, label, status in zip(
            points, labels or ["F-1", "F-2", "F-3"], statuses or ["defined"] * 3, strict=True
        )
    ]
    return json.dumps({"markups": [{"coordinateSystem": system, "controlPoints": control_points, **more}]})


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Skulls, spring\n\n"
        + CLEAN.replace("specimen,landmark,x,y,group", "Specimen,LANDMARK,X (mm),Y (mm),Group"),
        CLEAN.replace(",", "\t") + "\t\t\t\t\n",
        "\n".join(np.array(CLEAN.split("\n"))[[0, 3, 5, 1, 6, 2, 4]]),
        "id,group,x,y\na,f,1.5,-2\n,,3,4.25\n,,-5,6\nb,m,1,-2.5\n,,3.5,4\n,,-5,7",
        re.sub(r"(?m)^(\w,\d)", r"\1.0", CLEAN),
        "ID,group,X1,Y1,X2,Y2,X3,Y3\na,f,1.5,-2,3,4.25,-5,6\nb,m,1,-2.5,3.5,4,-5,7",
    ],
    ids=[
        "clean",
        "continental",
        "title and case",
        "tabs",
        "shuffled",
        "merged cells",
        "1.0",
        "row per specimen",
    ],
)
def test_tables_as_spreadsheets_save_them(file, text):
    found = read_landmarks(file("skulls.CSV", text))
    assert (found.names, found.traits) == (("a", "b"), {"group": ("f", "m")})
    assert found.landmarks == ("1", "2", "3") and np.array_equal(found.points, POINTS)


def test_tps_scale_is_applied_once_with_curves_and_negatives_kept(file, tmp_path):
    text = "lm=2\r\n-1 4\r\n2,5 -8\r\nCURVES=1\r\nPOINTS=2\r\n6 6\r\n-1.00 -1.00\r\n"
    text += "OUTLINES=1\r\nPOINTS=1\r\n9 9\r\nIMAGE=C:\\fish\\one.jpg\r\nCOMMENT=a=b\r\nSCALE=0,5\r\n"
    expected = [[[-0.5, 2], [1.25, -4], [3, 3], [np.nan, np.nan]]]
    write_landmarks(file("fish.tps", text), tmp_path / "again.tps")
    for name in ("fish.tps", "again.tps"):
        assert read_landmarks(tmp_path / name).names == ("one",)
        assert np.array_equal(read_landmarks(tmp_path / name).points, expected, equal_nan=True)


def test_an_empty_scale_is_no_scale_and_may_not_be_mixed_with_one(file):
    block = "LM=3\n0 0\n1 0\n0 2\nID={}\nSCALE={}\n".format
    assert read_landmarks(file("a.tps", block("a", "") + block("b", " "))).points.max() == 2
    for paths in (
        file("b.tps", block("a", 2) + block("b", "")),
        [file("c.tps", block("c", 2)), file("d.tps", block("b", ""))],
    ):
        with pytest.raises(InputError, match="specimen b has no SCALE"):
            read_landmarks(paths)


def test_slicer_files_in_ras_and_lps_give_the_same_points(file, tmp_path):
    lps = np.array([[1.0, 2, 3], [4, -5, 6], [7, 8, -9]])
    ras = lps * [-1, -1, 1]
    for name, system, points in [
        ("a", "RAS", ras),
        ("b", "0", ras),
        ("c", "LPS", lps),
        ("d", "1", lps),
        ("e", "", ras),
    ]:
        rows = "".join(
            f'{n},{x},{y},{z},0,0,0,1,1,1,0,{name}-{n},"a, b",\n' for n, (x, y, z) in enumerate(points)
        )
        file(f"{name}.fcsv", f"# CoordinateSystem = {system}\n" * bool(system) + rows)
    file("f.mrk.json", markups(ras.tolist(), "RAS"))
    file("g.mrk.json", markups((1000 * lps).tolist(), coordinateUnits=["um", "UCUM", "micrometer"]))
    file("ages.csv", "specimen,age\n")
    found = read_landmarks(tmp_path)
    assert found.names == tuple("abcdefg") and found.points == pytest.approx(np.tile(lps, (7, 1, 1)))


def test_slicer_points_are_matched_by_name_and_unplaced_ones_are_named(file, tmp_path):
    points, labels = np.eye(3).tolist(), ["nasion", "bregma", "lambda"]
    file("a.mrk.json", markups(points, labels=labels))
    file("b.mrk.json", markups(points[::-1], labels=labels[::-1]))
    assert read_landmarks(tmp_path).points.tolist() == [points, points]
    file("c.mrk.json", markups(points, labels=labels, statuses=["defined", "undefined", "defined"]))
    rows = (f"0,1,2,{n},0,0,0,1,1,1,0,{label},,,{2 + (n == 2)},0\n" for n, label in enumerate(labels))
    file("d.fcsv", "".join(rows))
    with pytest.raises(InputError, match="c lacks landmark bregma; specimen d lacks landmark lambda"):
        as_specimens(tmp_path)


def test_pts_counts_from_one_and_comes_back_digit_for_digit(file, tmp_path):
    text = "version: 1\nn_points: 3\n{\n1.0 1.0\n0.1 230.123456\n1.000001 -7.3\n}\n"
    assert read_landmarks(file("face.pts", text)).points[0, :2].tolist() == [[0, 0], [-0.9, 229.123456]]
    write_landmarks(tmp_path / "face.pts", tmp_path / "again.pts")
    assert (tmp_path / "again.pts").read_text() == text


def test_landmark_editor_files_are_not_shifted(file):
    points = read_landmarks(file("a.pts", "Version 1.0\n2\nS0000 1e+000 2 3\nS0001 9999 9999 9999\n")).points
    assert np.array_equal(points, [[[1, 2, 3], [np.nan] * 3]], equal_nan=True)


@pytest.mark.parametrize("to", FORMATS)
@quick
@given(arrays(float, (2, 3, 3), elements=st.floats(-1e9, 1e9) | st.just(-1.0)), st.booleans())
def test_every_format_gives_back_what_was_written(tmp_path_factory, to, points, gap):
    if gap:
        points[1, 2] = np.nan
    folder = tmp_path_factory.mktemp("written")
    write_landmarks({"a": points[0], "é b": points[1]}, folder, to)
    found = read_landmarks(folder)
    assert found.names == ("a", "é b")
    np.testing.assert_allclose(found.points, points, rtol=2e-16 * (to == "tps"))


@pytest.mark.parametrize("to", FORMATS)
@settings(quick, max_examples=80)
@given(
    st.floats(0, 1),
    st.integers(0, 40),
    st.binary(max_size=6) | st.text('-=,;{}"\n 019e.', max_size=6).map(str.encode),
)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, to, place, length, junk):
    path = tmp_path_factory.getbasetemp() / f"damaged.{to}"
    if not (whole := path.with_name(f"whole.{to}")).exists():
        write_landmarks(POINTS if to in ("csv", "tps") else POINTS[:1], whole)
    content = whole.read_bytes()
    start = int(place * len(content))
    path.write_bytes(content[:start] + junk + content[start + length :])
    with suppress(InputError):
        assert np.isfinite(as_specimens(path, least=1).preshapes).all()
        return
    with pytest.raises(InputError, match="damaged"):
        as_specimens(path, least=1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", CLEAN.replace("3.5", "3.5o"), r"line 6: x is '3.5o'.*specimen b"),
        ("a.csv", CLEAN.replace("3.5", "inf"), "specimen b has an infinite"),
        ("a.csv", CLEAN.replace("3.5", "NA"), "specimen b lacks landmark 2"),
        ("a.csv", CLEAN.replace("b,3", "b,2"), "specimen b has landmark 2 more than once"),
        ("a.csv", CLEAN + "c,1,2,2,f\nc,2,2,2,f\nc,3,2,2,f", "all landmarks of specimen c lie at one point"),
        ("a.csv", CLEAN + "c,1,2,2,f\nc,2,2,3,f\nc,33,1,2,f", "only specimen c has landmark 33"),
        ("a.csv", CLEAN.replace(",y,", ",height,"), "no column y"),
        ("a.csv", "specimen,landmark,x,y\n", "no specimens"),
        ("a.csv", "x,y\n1,2\n3,4", "2 landmarks have no shape"),
        ("a.tps", "LM=3\n1 2\n3 4\nID=cut", "specimen cut announces 3 points but has 2"),
        ("a.tps", "LM=1\n1 2\nID=a\nLM=1\n1 2\nID=b\nLM=2\n1 2\n3 4\nID=c", "specimen c has 2 landmarks"),
        ("a.tps", "LM=1\n1 2\nID=a\nLM3=1\n1 2 3\nID=b", "a is 2D but b is 3D"),
        ("a.tps", "LM=1\n1 2\nID=a\nSCALE=0", "specimen a has SCALE=0"),
        ("a.tps", f"LM={MAX_LANDMARKS + 1}\n", "the limit is 100,000"),
        ("a.pts", "version: 1\nn_points: 999999999999\n{\n}", "the limit is 100,000"),
        ("a.pts", "version: 1\nn_points: 3\n{\n1 2\n", "cut short"),
        ("a.fcsv", "# CoordinateSystem = IJK\n0,1,2,3", "save it in LPS or RAS"),
        ("a.xlsx", "", "its kind is unknown"),
    ],
)
def test_bad_input_is_refused_with_the_file_and_the_specimen(file, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        as_specimens(file(name, text))


@pytest.mark.parametrize("ndim", [2, 3])
def test_each_rule_for_missing_points(ndim):
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(8, ndim)) @ (np.eye(ndim) + 0.1 * rng.normal(size=(1, ndim, ndim)))
    whole = np.concatenate([whole, 2 * whole + 5, whole @ np.diag([1.2, 0.9, 1.0][:ndim])])
    points = whole.copy()
    points[2, 4] = np.nan
    assert as_specimens(points, "drop-specimens").names == ("1", "2")
    assert as_specimens(points, "drop-landmarks").landmarks == tuple("1234678")
    estimated = as_specimens(points, "estimate")
    assert estimated.points == pytest.approx(whole) and "specimen 3 lacks landmark 5" in estimated.notes[0]


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_mirror_image_is_pointed_out_and_reflected_only_on_request(ndim):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(9, ndim)) + 0.05 * rng.normal(size=(6, 9, ndim))
    points[0, :, 1] *= -1
    kept, declared = as_specimens(points), as_specimens(points, mirror="1")
    assert kept.notes[0].startswith("Specimen 1 looks like a mirror image") and not declared.notes
    assert space.distance(*kept.preshapes[:2]) > 0.5 > 0.15 > space.distance(*declared.preshapes[:2])


def test_names_stay_text_and_inside_the_folder(tmp_path):
    specimens = Specimens(("=1+1", "../up"), ("1", "2", "3"), POINTS)
    write_landmarks(specimens, tmp_path / "out", "pts")
    write_landmarks(specimens, tmp_path / "all.csv")
    assert len(list((tmp_path / "out").glob("*.pts"))) == len(list(tmp_path.rglob("*.pts"))) == 2
    assert "\n=" not in (tmp_path / "all.csv").read_text()
    assert read_landmarks(tmp_path / "all.csv").names == specimens.names
