"""A folder in which a study grows: outline a few scans, train, segment, correct, and train again."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shapeprior.api.inputs import checked_training_set
from shapeprior.api.model import Model, load, train
from shapeprior.api.suggesting import suggest
from shapeprior.batch.runner import Batch
from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io.atomic import PathLike
from shapeprior.io.dataset import read_description
from shapeprior.io.labels import label_candidates, only_candidate, read_labels, read_outline
from shapeprior.io.scans import find_scans
from shapeprior.io.sources import ScanSource
from shapeprior.io.tables import read_table
from shapeprior.io.training import find_layout, is_training_folder
from shapeprior.io.writing import write_labels
from shapeprior.progress import Progress, silent

_STATES = ("draft", "suggested", "check", "failed", "ok", "new", "outlined")
# Fewer scans are done before other processes have started.
_WORTH_PROCESSES = 40


@dataclass(frozen=True)
class Entry:
    """A case and its `state`: draft, suggested, check, failed, ok, new or outlined."""

    name: str
    state: str
    message: str = ""
    expected_dice: float | None = None


class Workspace:
    """The scans stay where they are, and are only read. `folder` holds:

    - `labels/`: the outlines that were saved, which are all that is trained on;
    - `drafts/`: changes that were not saved yet;
    - `earlier/`: every outline that was replaced, and every draft that was given up;
    - `model`, and `results/` as `shapeprior segment` writes it.
    """

    def __init__(self, scans: PathLike, folder: PathLike) -> None:
        self.scans, self.folder = Path(scans).absolute(), Path(folder).absolute()
        if self.folder.resolve().is_relative_to(self.scans.resolve()):
            raise InputError(
                f"{folder}: outlines kept here would be taken for scans; choose a folder outside {scans}"
            )
        if self.folder.is_file():
            raise InputError(f"{folder}: this is a file; name a folder for the outlines and results")
        self._model, self._results, self._drafts = (
            self.folder / name for name in ("model", "results", "drafts")
        )
        self._description = read_description(self.folder)
        self._sources = {scan.name: scan for scan in find_scans(self.scans, self._description.channels)}
        has_outlines = is_training_folder(self.folder) and any(self.folder.glob("[lL]abels*/[!.]*"))
        self._outlines = dict(find_layout(self.folder).labels) if has_outlines else {}
        self._labels = next((paths[0].parent for paths in self._outlines.values()), self.folder / "labels")
        if any(self.scans.resolve().is_relative_to(own.resolve()) for own in (self._labels, self._drafts)):
            raise InputError(f"{scans}: this is where outlines are kept; choose the folder of the scans")
        self._suggested: list[str] = []

    @property
    def outlined(self) -> list[str]:
        return [name for name in self._sources if name in self._outlines]

    @property
    def has_model(self) -> bool:
        return self._model.is_file()

    def entries(self) -> list[Entry]:
        """Every case, those that most need attention first."""
        table = self._results / "cases.csv"
        results = (
            {row["case"]: row for row in read_table(table, ("case", "status"))} if table.is_file() else {}
        )
        drafts = label_candidates(self._drafts) if self._drafts.is_dir() else {}
        entries = []
        for name in self._sources:
            entry = Entry(name, "new")
            if name in self._outlines:
                entry = Entry(name, "outlined")
            elif (row := results.get(name)) and row["status"] in _STATES:
                expected = row.number("expected_dice") if row.get("expected_dice") else None
                entry = Entry(name, row["status"], row.get("message", ""), expected)
            if name in drafts or (name in self._suggested and name not in self._outlines):
                entry = replace(entry, state="draft" if name in drafts else "suggested")
            entries.append(entry)
        ranks = {name: rank for rank, name in enumerate(self._suggested)}
        return sorted(
            entries, key=lambda e: (_STATES.index(e.state), ranks.get(e.name, 0), e.expected_dice or 0)
        )

    def read(self, name: str) -> tuple[Image, LabelMap]:
        """A scan with its draft, or else its outline, its result, or empty labels."""
        image = self._sources[name].read()
        draft, result = self._file(self._drafts, name), self._file(self._results / "labels", name)
        if name in self._outlines and not draft.exists():
            return image, self._outline(name, image.grid)
        for path in (draft, result):
            if path.exists():
                return image, read_labels(path, image.grid)
        return image, LabelMap(image.grid, np.zeros(image.grid.shape, np.uint8))

    def keep_draft(self, name: str, labels: LabelMap) -> None:
        """Keep changes without training on them."""
        write_labels(self._file(self._drafts, name), labels, like=self._sources[name])

    def drop_draft(self, name: str) -> None:
        """Move a draft to `earlier/`."""
        self._set_aside(self._file(self._drafts, name))

    def save(self, name: str, labels: LabelMap) -> Path:
        """Make these labels the case's outline, on its scan's grid and in its format."""
        if not labels.values:
            raise InputError(f"{name}: nothing is outlined; paint the structures before saving")
        self.keep_draft(name, labels)
        target = self._file(self._labels, name)
        for path in (*self._outlines.get(name, ()), target):
            self._set_aside(path)
        target.parent.mkdir(exist_ok=True)
        self._file(self._drafts, name).replace(target)
        self._outlines[name] = [target]
        return target

    def train(self, progress: Progress = silent) -> Model:
        """Learn from all saved outlines, and keep the model."""
        if not self.outlined:
            raise InputError(f"{self._labels} holds no outline of these scans; outline and save at least one")
        pairs, own = self._pairs(), find_layout(self.folder).scans or {}
        # A whole training folder is read as one, so that its dataset.json counts.
        whole = {scan.paths for scan in own.values()} == {scan.paths for scan, _ in pairs.values()}
        model = train(self.folder if whole else pairs, progress=progress)
        model.save(self._model)
        return model

    def segment(self, progress: Progress = silent) -> Batch:
        """Segment every scan that the latest model has not segmented yet."""
        if not self.has_model:
            raise InputError(f"{self.folder} holds no model; train one first")
        jobs = None if len(self._sources) > _WORTH_PROCESSES else 1
        batch = load(self._model).segment_all(self.scans, self._results, jobs=jobs, progress=progress)
        self._suggested = []
        return batch

    def suggest(self, progress: Progress = silent, count: int = 5) -> list[str]:
        """The scans whose outlines would help most. They lead the entries until the next `segment`."""
        model, done = self._model if self.has_model else None, self._labels if self._outlines else None
        ranked = suggest(self.scans, model, count=None, outlined=done, progress=progress)
        self._suggested = [each.case for each in ranked if each.case not in self._outlines][:count]
        return self._suggested

    def _pairs(self) -> dict[str, tuple[ScanSource, Path]]:
        return {name: (self._sources[name], only_candidate(self._outlines[name])) for name in self.outlined}

    def _outline(self, name: str, grid: Grid) -> LabelMap:
        """Structures known by name or by palette get the values that they have among all the outlines."""
        outline = read_outline(only_candidate(self._outlines[name]), grid)
        together = checked_training_set(self._pairs()).cases if outline.named or outline.palette else ()
        return next((case.labels for case in together if case.name == name), outline.labels)

    def _file(self, folder: Path, name: str) -> Path:
        return folder / (name + self._sources[name].label_suffix)

    def _set_aside(self, path: Path) -> None:
        if path.exists():
            places = (
                self.folder / "earlier" / str(n) / path.parent.name / path.name for n in itertools.count(1)
            )
            place = next(place for place in places if not place.exists())
            place.parent.mkdir(parents=True, exist_ok=True)
            path.replace(place)
