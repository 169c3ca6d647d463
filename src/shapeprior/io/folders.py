"""Listing folders as people leave them, and naming what is found."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from shapeprior.errors import InputError

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "system volume information"}
LABEL_FOLDERS = ("labels", "labelstr", "labelsts")


def entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's files and subfolders by name, without hidden ones and those that systems leave behind."""
    try:
        with os.scandir(folder) as listing:
            found = [item for item in listing if not (item.name[0] == "." or item.name.lower() in _CLUTTER)]
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}); give a readable folder") from error
    found.sort(key=lambda item: item.name)
    return [folder / i.name for i in found if not i.is_dir()], [folder / i.name for i in found if i.is_dir()]


def subfolder(folder: Path, role: str) -> Path | None:
    """The folder `images` or `labels` within, in any letter case, or as nnU-Net names it."""
    by_name = {path.name.lower(): path for path in entries(folder)[1]}
    return by_name.get(role) or by_name.get(f"{role}tr")


def walk(folder: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    """Every file below a folder, except in label folders and the resolved `skipped` ones."""
    pending = [folder]
    seen: set[Path] = set()
    while pending:
        current = pending.pop()
        if (resolved := current.resolve()) in seen or (seen and resolved in skipped):
            continue
        seen.add(resolved)
        if current != folder and not os.access(current, os.R_OK | os.X_OK):
            yield current  # to fail as a case of its own
            continue
        files, subfolders = entries(current)
        yield from files
        pending += [sub for sub in reversed(subfolders) if sub.name.lower() not in LABEL_FOLDERS]


def plain_name(name: str) -> str:
    """A name that is the same on every system, printable, and one visible part of a path."""
    name = re.sub(r"[\x00-\x1f\x7f/\\\ud800-\udfff]", "_", unicodedata.normalize("NFC", name))
    return re.sub(r"^\.", "_", name) or "_"


def distinct_names(choices: Sequence[Sequence[str]]) -> list[str]:
    """Take each thing's first choice that no other has, ignoring case as many file systems do.

    Where things clash, they move on to the first later choice that tells some of them apart; when none
    is left they are numbered.
    """
    options = [[plain_name(name) for name in names] for names in choices]
    depth, level = max(map(len, options), default=0), [0] * len(options)
    options = [names + names[-1:] * (depth - len(names)) for names in options]
    while True:
        owners = defaultdict(list)
        for index, names in enumerate(options):
            owners[names[level[index]].casefold()].append(index)
        clashes = [group for group in owners.values() if len(group) > 1]
        if not clashes:
            return [names[at] for names, at in zip(options, level, strict=True)]
        for group in clashes:
            later = range(max(level[index] for index in group) + 1, depth)
            useful = next((at for at in later if len({options[i][at].casefold() for i in group}) > 1), None)
            for number, index in enumerate(group, 1):
                if useful is None:
                    options[index][level[index]] += f"_{number}"
                else:
                    level[index] = useful
