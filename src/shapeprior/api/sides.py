"""Which cases the user has declared to be mirror images."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from shapeprior.errors import InputError

Patterns = str | Sequence[str] | None


def mirrored_names(patterns: Patterns, names: Collection[str]) -> frozenset[str]:
    """The case names that match a shell pattern such as `*_right`. Each pattern must match some."""
    chosen: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns or ():
        matching = {name for name in names if fnmatchcase(name, pattern)}
        if not matching:
            raise InputError(
                f"no case name matches the mirror pattern '{pattern}'; it must match a whole name such as "
                f"'{min(names)}', with * for any text"
            )
        chosen |= matching
    return frozenset(chosen)
