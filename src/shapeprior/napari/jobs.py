"""One piece of work at a time, off the interface thread."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QObject, Signal

from shapeprior.errors import InputError
from shapeprior.progress import Progress


class _Stopped(BaseException):
    """Raised through the work from its progress callback, and caught like an interrupt."""


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


class Jobs(QObject):
    """`ended` carries what to tell the user. All signals arrive on the interface thread."""

    started = Signal()
    progressed = Signal(str, int, int)
    ended = Signal(str)
    _returned = Signal(object, object, list)

    def __init__(self) -> None:
        super().__init__()
        self.busy = False
        self._stopping = threading.Event()
        self._returned.connect(self._finish)

    def run(self, stage: str, work: Callable[[Progress], Any], then: Callable[[Any], str | None]) -> None:
        """Call `work` in a thread, and `then` with its result back on this one. It may start another job."""
        if self.busy:
            return
        self.busy = True
        self._stopping.clear()
        self.started.emit()
        self.progressed.emit(stage, 0, 0)
        threading.Thread(target=self._work, args=(work, then), name="shapeprior").start()

    def stop(self) -> None:
        """End the work at its next report of progress."""
        self._stopping.set()

    def _report(self, stage: str, done: int, total: int) -> None:
        if self._stopping.is_set():
            raise _Stopped
        self.progressed.emit(stage, done, total)

    def _work(self, work: Callable[[Progress], Any], then: Callable[[Any], str | None]) -> None:
        logger, warnings = logging.getLogger("shapeprior"), _Warnings()
        logger.addHandler(warnings)
        try:
            result = work(self._report)
        except (Exception, _Stopped) as error:
            result, then = error, _explained
        logger.removeHandler(warnings)
        self._returned.emit(then, result, warnings.lines)

    def _finish(self, then: Callable[[Any], str | None], result: Any, warnings: list[str]) -> None:
        self.busy, message = False, None
        try:
            message = then(result)
        except (InputError, OSError) as error:
            message = _explained(error)
        finally:
            self.ended.emit("\n".join(filter(None, [message, *warnings])))


def _explained(error: BaseException) -> str:
    if isinstance(error, _Stopped):
        return "Stopped. Finished cases are kept."
    if isinstance(error, InputError | OSError):
        return f"Error: {error}"
    raise error  # A fault of ours: napari shows it with its traceback.
