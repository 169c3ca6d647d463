"""The panel: each button hands one call of the api to a thread, and shows what comes back."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from qtpy import QtWidgets as widgets
from qtpy.QtGui import QHideEvent

from shapeprior.api.outlining import outline, solid
from shapeprior.api.workspace import Workspace
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.outlines import METHODS
from shapeprior.io.atomic import PathLike
from shapeprior.napari.cases import CaseTable
from shapeprior.napari.jobs import Jobs
from shapeprior.napari.layers import CaseLayers, Stage


class Panel(widgets.QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer, self.jobs = napari_viewer, Jobs()
        self._workspace: Workspace | None = None
        self._case: CaseLayers | None = None
        self.buttons: dict[str, widgets.QPushButton] = {}
        self._seen: set[str] = set()
        self._stage = Stage(napari_viewer)
        self._lay_out()
        self.jobs.started.connect(self._enable)
        self.jobs.progressed.connect(self._progressed)
        self.jobs.ended.connect(self._ended)
        self.viewer.layers.events.removed.connect(self._layer_removed)
        if application := widgets.QApplication.instance():
            application.aboutToQuit.connect(self.jobs.stop)
        self._enable()

    @property
    def workspace(self) -> Workspace:
        assert self._workspace is not None, "its buttons are off until scans are open"
        return self._workspace

    @property
    def case(self) -> CaseLayers:
        assert self._case is not None, "its buttons are off until a case is shown"
        return self._case

    def _lay_out(self) -> None:
        self.table = CaseTable()
        self.table.chosen.connect(self.show_case)
        self.method = widgets.QComboBox()
        self.method.addItems(METHODS)
        self.label = widgets.QSpinBox(prefix="Label ", maximum=2**16 - 1, value=1)
        self.label.valueChanged.connect(self._select_label)
        self.progress = widgets.QProgressBar()
        self.message = widgets.QPlainTextEdit()
        self.message.setReadOnly(True)
        self.message.setMaximumHeight(90)
        self.table.chosen.connect(self.message.clear)
        button = self._button
        rows: list[list[widgets.QWidget]] = [
            [button("Open scans…", self._choose, "Choose the scans, and a folder for outlines and results")],
            [self.table],
            [
                button("Next case", self._next, "Show the next case that needs attention"),
                button("Suggest", self._suggest, "Find the scans whose outlines would help most"),
            ],
            [self.label, self.method],
            [
                button("Place points", self._place, "Click around a structure, in order"),
                button(
                    "Join points", self._join, "Fill the outline through the points with the selected label"
                ),
            ],
            [button("Fill between slices", self._fill, "Fill the slices between those that are outlined")],
            [
                button("Save outline", self._save, "Accept these labels, to train on them"),
                button("Revert", self._revert, "Go back to the saved outline, or to the model's result"),
            ],
            [
                button("Train", self._train, "Learn from all saved outlines"),
                button("Segment all", self._segment, "Segment every scan with the latest model"),
            ],
            [self.progress, button("Stop", self.jobs.stop, "Stop, keeping the cases that are finished")],
            [self.message],
        ]
        layout = widgets.QVBoxLayout(self)
        for row in rows:
            line = widgets.QHBoxLayout()
            for widget in row:
                line.addWidget(widget)
            layout.addLayout(line, int(self.table in row))

    def _button(self, text: str, action: Callable[[], Any], hint: str) -> widgets.QPushButton:
        button = self.buttons[text] = widgets.QPushButton(text)
        button.setToolTip(hint)
        button.clicked.connect(self.message.clear)
        button.clicked.connect(lambda: action())
        return button

    def open(self, scans: PathLike, folder: PathLike) -> None:
        self.jobs.run("Finding scans", lambda _: Workspace(scans, folder), self.work_in)

    def work_in(self, workspace: Workspace) -> None:
        """Start at the case that most needs attention."""
        self._keep_draft()
        self._stage.clear()
        self._workspace, self._case, self._seen = workspace, None, set()
        self.show_case(workspace.entries()[0].name)

    def show_case(self, name: str) -> None:
        def show(read: tuple[Image, LabelMap]) -> None:
            self._keep_draft()
            self._case = None
            self._case = CaseLayers(self._stage, name, *read)
            self.case.labels.events.selected_label.connect(self._show_label)
            self._show_label()

        self._keep_draft()
        self._seen.add(name)
        self.jobs.run("Reading", lambda _: self.workspace.read(name), show)

    def _choose(self) -> None:
        ask = widgets.QFileDialog.getExistingDirectory
        if (scans := ask(self, "The folder of scans")) and (
            folder := ask(self, "A folder for the outlines and results", str(Path(scans).parent))
        ):
            self.open(scans, folder)

    def _next(self) -> None:
        waiting = [entry.name for entry in self.workspace.entries() if entry.state != "outlined"]
        if unseen := [name for name in waiting if name not in self._seen]:
            self.show_case(unseen[0])
        else:
            self._seen.clear()
            self.message.setPlainText("That was the last case.")

    def _select_label(self, value: int) -> None:
        if self._case is not None:
            self.case.labels.selected_label = value

    def _show_label(self) -> None:
        if self._case is not None:
            value = int(self.case.labels.selected_label)
            self.label.setMaximum(max(self.label.maximum(), value))
            self.label.setValue(value)

    def _place(self) -> None:
        self.viewer.layers.selection.active = self.case.points
        self.case.points.mode = "add"

    def _join(self) -> None:
        case, points, method = self.case, self.case.clicked(), self.method.currentText()

        def paint(found: LabelMap) -> None:
            case.paint(found.voxels != 0, int(case.labels.selected_label), case.labels.preserve_labels)
            case.points.data = case.points.data[len(points) :]

        self.jobs.run("Joining", lambda _: outline(case.image, points, method=method), paint)

    def _fill(self) -> None:
        case, drawn, axis = self.case, self.case.drawn(), self.case.slice_axis()
        self.jobs.run(
            "Filling",
            lambda _: solid(drawn, axis=axis).voxels,
            lambda filled: case.paint(filled != drawn.voxels, filled, preserve=True),
        )

    def _save(self) -> None:
        case, drawn = self.case, self.case.drawn()

        def saved(path: Path) -> str:
            case.mark_kept(drawn)
            return f"Saved {path.parent.name}/{path.name}."

        self.jobs.run("Saving", lambda _: self.workspace.save(case.name, drawn), saved)

    def _revert(self) -> None:
        self._keep_draft()
        self.workspace.drop_draft(self.case.name)
        self.show_case(self.case.name)

    def _train(self) -> None:
        self._keep_draft()
        drafts = [entry.name for entry in self.workspace.entries() if entry.state == "draft"]
        note = f"\nChanges that were not saved are left out: {', '.join(drafts)}." * bool(drafts)
        self.jobs.run("Training", self.workspace.train, lambda model: f"Trained {model}.{note}")

    def _segment(self) -> None:
        self.jobs.run("Segmenting", self.workspace.segment, lambda batch: self._start_again(str(batch)))

    def _suggest(self) -> None:
        self.jobs.run(
            "Choosing",
            self.workspace.suggest,
            lambda names: self._start_again(f"Outline these next: {', '.join(names)}."),
        )

    def _start_again(self, message: str) -> str:
        self.work_in(self.workspace)
        return message

    def _keep_draft(self) -> None:
        if self._case is not None and self.case.changed:
            drawn = self.case.drawn()
            self.workspace.keep_draft(self.case.name, drawn)
            self.case.mark_kept(drawn)

    def _layer_removed(self) -> None:
        if self._case is not None and self.case.labels not in self.viewer.layers:
            self._keep_draft()

    def hideEvent(self, event: QHideEvent) -> None:
        self._keep_draft()
        super().hideEvent(event)

    def _progressed(self, stage: str, done: int, total: int) -> None:
        self.progress.setRange(0, total)
        self.progress.setValue(done)
        self.progress.setFormat(f"{stage} %v/%m")

    def _ended(self, message: str) -> None:
        if message:
            self.message.appendPlainText(message)
        self._enable()
        if not self.jobs.busy:
            self.progress.setRange(0, 1)
            self.progress.reset()
        if self._workspace is not None:
            self.table.fill(self.workspace.entries(), None if self._case is None else self.case.name)

    def _enable(self) -> None:
        study, case = self._workspace is not None, self._case is not None
        possible = dict.fromkeys(["Next case", "Suggest"], study)
        possible |= dict.fromkeys(["Place points", "Join points", "Save outline", "Revert"], case)
        possible["Fill between slices"] = case and self.case.image.grid.ndim == 3
        possible["Train"] = study and bool(self.workspace.outlined)
        possible["Segment all"] = study and self.workspace.has_model
        for text, button in self.buttons.items():
            button.setEnabled(possible.get(text, True) and self.jobs.busy == (text == "Stop"))
        self.table.setEnabled(not self.jobs.busy)
