"""The one error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the cause and the remedy."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put a file's or case's name before the errors of code that only sees arrays."""
    try:
        yield
    except InputError as error:
        if str(source) in str(error):
            raise
        raise InputError(f"{source}: {error}") from error
