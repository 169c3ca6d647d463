"""The list of cases, with their counts above it and the current one's doubts below."""

from collections import Counter
from collections.abc import Sequence

from qtpy import QtWidgets as widgets
from qtpy.QtCore import Qt, Signal

from shapeprior.api.workspace import Entry


class CaseTable(widgets.QWidget):
    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.counts, self.rows, self.doubts = widgets.QLabel(), widgets.QTreeWidget(), widgets.QLabel()
        self.counts.setText("Choose a folder of scans, and then one for the outlines and results.")
        self.rows.setHeaderLabels(["Case", "State", "Expected Dice"])
        self.rows.setRootIsDecorated(False)
        self.rows.header().setSectionResizeMode(widgets.QHeaderView.ResizeMode.ResizeToContents)
        for signal in (self.rows.itemClicked, self.rows.itemActivated):
            signal.connect(lambda item: self.chosen.emit(item.text(0)))
        for label in (self.counts, self.doubts):
            label.setWordWrap(True)
            label.setTextFormat(Qt.TextFormat.PlainText)
        layout = widgets.QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.counts, self.rows, self.doubts):
            layout.addWidget(widget)

    def fill(self, entries: Sequence[Entry], current: str | None) -> None:
        counts = Counter(entry.state for entry in entries)
        self.counts.setText(", ".join(f"{count} {state}" for state, count in counts.items()))
        self.rows.clear()
        self.doubts.clear()
        for entry in entries:
            expected = "" if entry.expected_dice is None else f"{entry.expected_dice:.2f}"
            item = widgets.QTreeWidgetItem(self.rows, [entry.name, entry.state, expected])
            if entry.name == current:
                self.rows.setCurrentItem(item)
                self.doubts.setText(entry.message)
