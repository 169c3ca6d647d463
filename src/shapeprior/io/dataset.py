"""The `dataset.json` of the Medical Segmentation Decathlon and of nnU-Net."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from shapeprior.io.damage import reading


@dataclass(frozen=True)
class Description:
    """`ignored` is nnU-Net's value for voxels that nobody outlined."""

    names: dict[int, str] = field(default_factory=dict)
    channels: int | None = None
    ignored: int | None = None


def read_description(folder: Path) -> Description:
    """The Decathlon maps values to names. nnU-Net maps names to values, or to lists of them for regions."""
    path = folder / "dataset.json"
    if not path.exists():
        return Description()
    with reading(path, "a Decathlon or nnU-Net dataset.json"):
        content = json.loads(path.read_bytes())
        names = {}
        for key, entry in content.get("labels", {}).items():
            entry = entry[0] if isinstance(entry, list) and len(entry) == 1 else entry
            if isinstance(entry, str) and key.isdecimal():
                names[int(key)] = entry
            elif not isinstance(entry, list):
                names[int(entry)] = key
        ignored = next((value for value, name in names.items() if name == "ignore"), None)
        channels = content.get("channel_names") or content.get("modality") or ()
        return Description(
            {value: name for value, name in sorted(names.items()) if value not in (0, ignored)},
            1 if isinstance(channels, str) else len(channels) or None,
            ignored,
        )


def declared_channels(path: Path) -> int | None:
    """The number of channels that a data set declares for a scan or folder in its `imagesTr/` or the like."""
    folder = path.absolute() if path.is_dir() else path.absolute().parent
    return read_description(folder.parent).channels if folder.name.lower().startswith("images") else None
