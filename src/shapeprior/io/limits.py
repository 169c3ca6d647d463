"""The largest inputs that are accepted. Sizes are checked from headers, before allocating."""

import math
from collections.abc import Sequence

from shapeprior.errors import InputError

MAX_VOXELS = 2**31
MAX_CHANNELS = 1024
MAX_LABELS = 1000


def check_size(shape: Sequence[int], channels: int = 1) -> None:
    if math.prod(map(int, shape)) * channels > MAX_VOXELS:
        size = " × ".join(map(str, [*shape, channels] if channels > 1 else shape))
        raise InputError(
            f"its size of {size} is beyond the limit of {MAX_VOXELS:,} voxels; crop or downsample it"
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise InputError(f"it has {channels} channels, and the limit is {MAX_CHANNELS}; save fewer")


def check_label_count(count: int) -> None:
    if count > MAX_LABELS:
        raise InputError(
            f"it has {count:,} different values, and the limit is {MAX_LABELS:,} labels; "
            "check that it is a mask and not a scan"
        )
