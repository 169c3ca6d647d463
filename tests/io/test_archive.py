import hashlib
import io
import json
import pickle
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.pose import Pose
from shapeprior.io import archive
from shapeprior.storable import storable


@storable("test-tree")
@dataclass(frozen=True)
class Tree:
    grid: Grid
    parts: dict
    later: int = 7


@pytest.fixture
def saved(tmp_path):
    parts = {
        2035: ("é", None, True, np.float32(0.5), np.inf),
        "array": np.arange(6, dtype="f4").reshape(2, 3).T,
    }
    archive.save(Tree(Grid.regular((2, 3), 0.5), parts, 1), tmp_path / "model")
    return tmp_path / "model"


def edit(path, change=lambda content: None, members=None):
    with zipfile.ZipFile(path) as old:
        files = {name: old.read(name) for name in old.namelist()}
    content = json.loads(files["content.json"])
    change(content)
    with zipfile.ZipFile(path, "w") as new:
        for name, data in (files | {"content.json": json.dumps(content)} | (members or {})).items():
            new.writestr(name, data)


def test_a_tree_comes_back_and_gives_the_same_bytes(saved):
    tree = archive.load(saved, Tree)
    assert tree.parts[2035] == ("é", None, True, 0.5, np.inf)
    assert tree.parts["array"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert tree.parts["array"].dtype == np.float32
    assert tree.grid.matches(Grid.regular((2, 3), 0.5))
    assert archive.digest(tree) == hashlib.sha256(saved.read_bytes()).hexdigest()


def test_a_field_that_an_older_file_lacks_takes_its_default(saved):
    edit(saved, lambda content: content["root"]["fields"].pop("later"))
    assert archive.load(saved, Tree).later == 7


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content.update(version=archive.FORMAT_VERSION + 1),
        lambda content: content["root"]["fields"].update(novelty=1),
        lambda content: content["root"]["fields"]["grid"].update(type="warped-grid"),
    ],
)
def test_a_newer_file_asks_for_an_upgrade(saved, change):
    edit(saved, change)
    with pytest.raises(InputError, match=r"model: .*newer.*upgrade"):
        archive.load(saved, Tree)


def test_another_kind_of_file_is_named(saved):
    with pytest.raises(InputError, match=r"holds a test-tree.*pose"):
        archive.load(saved, Pose)


def test_pickles_are_not_loaded(saved):
    objects = io.BytesIO()
    np.save(objects, np.array([{}], object))
    edit(saved, members={"arrays/1.npy": objects.getvalue()})
    with pytest.raises(InputError, match="damaged"):
        archive.load(saved, Tree)
    saved.write_bytes(pickle.dumps({}))
    with pytest.raises(InputError, match="not a file saved by shapeprior"):
        archive.load(saved, Tree)


def test_damage_anywhere_is_refused_or_changes_nothing(saved):
    whole, digest = saved.read_bytes(), archive.digest(archive.load(saved, Tree))
    refused = 0
    for at in range(0, len(whole), 7):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            saved.write_bytes(damaged)
            try:
                assert archive.digest(archive.load(saved, Tree)) == digest
            except InputError:
                refused += 1
    assert refused > len(whole) / 7
