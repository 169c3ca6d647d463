import pickle
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image
from shapeprior.io.folders import distinct_names
from shapeprior.io.scans import find_scans, read_image
from shapeprior.io.writing import write_image


def fill(folder, *names):
    """Each scan holds its own place among the names."""
    for number, name in enumerate(names):
        write_image(folder / name, Image(Grid.regular((3, 2), 1), np.full((3, 2), number, np.uint8)))


def found(*arguments, **options):
    return {scan.name: scan.read().voxels[:, 0, 0].tolist() for scan in find_scans(*arguments, **options)}


def test_clutter_is_ignored_and_odd_names_work(tmp_path):
    fill(tmp_path, "A.NII.GZ", unicodedata.normalize("NFD", "dossier é/cœur é.1.nrrd"), "__MACOSX/b.nii")
    fill(tmp_path, "out/labels/A.nii.gz", "out/probabilities/A.nii.gz")
    for name in ("._A.NII.GZ", ".DS_Store", "notes.txt", "Thumbs.db"):
        (tmp_path / name).write_text("clutter")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert found(tmp_path, exclude=[tmp_path / "out" / "probabilities"]) == {"A": [0], "cœur é.1": [1]}


def test_scans_that_would_share_a_name_get_their_own(tmp_path):
    fill(tmp_path, "p1/mr/t1.nii", "p2/mr/t1.nii", "a.nii.gz", "a.png", "b.nii", "B.nii", "c.nii")
    assert found([tmp_path, tmp_path / "c.nii"]) == {
        "p1_mr_t1": [0],
        "p2_mr_t1": [1],
        "a_nii_gz": [2],
        "a_png": [3],
        "B_1": [5],
        "b_2": [4],
        "c": [6],
    }


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.lists(st.text("aA./\\_1\n", max_size=3), min_size=1, max_size=3), max_size=8))
def test_names_are_distinct_and_stay_in_their_folder(choices):
    names = distinct_names(choices)
    assert len({name.casefold() for name in names}) == len(choices)
    assert not any(name[0] == "." or set(name) & set("/\\\n") for name in names)


def test_numbered_files_are_channels_or_scans_as_expected(tmp_path):
    fill(tmp_path / "two", "x_0000.nii", "x_0001.nii", "y_0000.nii", "y_0001.nii")
    fill(tmp_path / "one", "x_0000.nii", "y_0000.nii")
    fill(tmp_path / "many", *(f"scan_{number:04}.png" for number in range(12)))
    fill(tmp_path / "from_one", "scan_0001.nii", "scan_0002.nii")
    assert found(tmp_path / "two") == found(tmp_path / "two", 2) == {"x": [0, 1], "y": [2, 3]}
    assert len(found(tmp_path / "two", 1)) == 4
    assert found(tmp_path / "one") == found(tmp_path / "one", 1) == {"x": [0], "y": [1]}
    assert len(found(tmp_path / "many")) == len(found(tmp_path / "many", 1)) == 12
    assert list(found(tmp_path / "many" / "scan_0000.png", 1)) == ["scan_0000"]
    assert list(found(tmp_path / "from_one")) == ["scan_0001", "scan_0002"]


def test_a_case_that_lacks_a_channel_is_named_and_fails_alone(tmp_path):
    fill(tmp_path, "x_0000.nii", "x_0001.nii", "y_0000.nii", "z_0001.nii")
    x, y, z = pickle.loads(pickle.dumps(find_scans(tmp_path)))
    assert x.read().channels == 2
    for scan, lacking in ((y, "y_0001.nii"), (z, "z_0000.nii")):
        with pytest.raises(InputError, match=f"lacks the channel {lacking}"):
            scan.read()


def test_channels_may_be_stored_in_other_orders_but_not_elsewhere(tmp_path, oblique, ramp):
    write_image(tmp_path / "x_0000.nii", Image(oblique, ramp))
    write_image(tmp_path / "x_0001.nii", Image(oblique.transposed((2, 0, 1)), ramp.transpose(2, 0, 1) + 1))
    assert np.array_equal(read_image(tmp_path).voxels, [ramp, ramp + 1])
    write_image(tmp_path / "x_0001.nii", Image(Grid.regular(ramp.shape, 1), ramp))
    with pytest.raises(InputError, match=r"x_0001.nii is on another grid.*register"):
        read_image(tmp_path)


def test_what_is_no_scan_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="holds no scans"):
        find_scans(tmp_path)
    with pytest.raises(InputError, match=r"gone\.nii does not exist"):
        read_image(tmp_path / "gone.nii")
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(InputError, match=r"notes\.txt is not in a known format"):
        read_image(tmp_path / "notes.txt")
    fill(tmp_path, "a.nii", "b.nii")
    with pytest.raises(InputError, match=r"2 scans \(a, b\)"):
        read_image(tmp_path)
    (tmp_path / "c.nii").symlink_to(tmp_path / "gone.nii")
    with pytest.raises(InputError, match=r"c\.nii does not exist"):
        find_scans(tmp_path)[2].read()
