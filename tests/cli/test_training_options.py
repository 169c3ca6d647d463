import inspect
import json
import shutil
from dataclasses import fields

from shapeprior.cli import training_options
from shapeprior.segmenter.options import TrainingOptions


def test_the_command_line_has_every_option_of_python_with_its_default():
    offered = inspect.signature(training_options._options).parameters
    defaults = training_options.parsed({name: option.default for name, option in offered.items()})
    assert set(defaults) == {field.name for field in fields(TrainingOptions)}
    assert TrainingOptions(**defaults) == TrainingOptions()


def test_masks_alone_train_with_options_that_the_model_keeps(command, organ_folder, tmp_path):
    shutil.copytree(organ_folder / "train/labels", tmp_path / "masks/labels")
    options = "--evidence gaussian --penalty l1 --limit-sd 2 --coupling sequential --group 1+2"
    assert command("train", tmp_path / "masks", "-o", tmp_path / "model", *options.split()).status == 0
    scans, out = organ_folder / "test/images", tmp_path / "out"
    assert command("segment", tmp_path / "model", scans, "-o", out, "--jobs", 1, "--no-report").status == 0
    assert (
        json.loads(command("score", out / "labels", organ_folder / "test/labels", "--json").out)["dice"] > 0.9
    )
    assert command("report", tmp_path / "model", "-o", tmp_path / "model.html").status == 0
    assert "sequential" in (tmp_path / "model.html").read_text()


def test_options_that_do_not_apply_are_refused(command, organ_folder, tmp_path):
    for words, reason in [("train --band 4", "region of interest"), ("crossval --group 1,2", "4+5")]:
        run = command(*words.split(), organ_folder / "train", "-o", tmp_path / "out")
        assert (run.status, reason in run.err) == (2, True)
    assert not (tmp_path / "out").exists()
