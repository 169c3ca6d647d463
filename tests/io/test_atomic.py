import pytest

from shapeprior.errors import InputError
from shapeprior.io.atomic import atomic_path, refuse_overwriting


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_an_input_is_protected_under_any_name(tmp_path):
    scan = tmp_path / "scans" / "a.png"
    scan.parent.mkdir()
    scan.touch()
    (tmp_path / "link").symlink_to(scan)
    refuse_overwriting(tmp_path / "scans" / "b.png", [scan])
    for output in (tmp_path / "link", tmp_path / "scans" / ".." / "scans"):
        with pytest.raises(InputError, match="would overwrite"):
            refuse_overwriting(output, [scan])
