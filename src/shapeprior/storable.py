"""The dataclasses that a saved file may hold. Loading builds these and nothing else."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

STORABLE: dict[str, type] = {}


def storable(name: str) -> Callable[[T], T]:
    """Register a dataclass. Its name here and its fields' names are part of the file format.

    Fields may hold None, numbers, text, arrays, storables, and tuples or dicts of these.
    """

    def register(cls: T) -> T:
        STORABLE[name] = cls
        return cls

    return register
