"""How labels are named and coloured for people."""

from collections.abc import Iterable, Mapping

# Okabe and Ito's colours, which people with colour blindness can tell apart, and then some more.
_COLOURS = (
    "#e69f00", "#56b4e9", "#00b884", "#e377b8", "#f0532d",
    "#8f7cf0", "#c9c020", "#2a7fd4", "#b08968", "#7fd1c7",
)  # fmt: skip


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def label_titles(values: Iterable[int], names: Mapping[int, str]) -> dict[int, str]:
    return {value: names.get(value) or f"label {value}" for value in values}


def legend(titles: Mapping[int, str]) -> list[tuple[str, str]]:
    return [(title, colour(index)) for index, title in enumerate(titles.values())]
