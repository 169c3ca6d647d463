"""Colours as label values, the same in every file: a grey is its level, any other 2**24 + 0xRRGGBB."""

import numpy as np

_COLOUR = 2**24


def colour_values(pixels: np.ndarray) -> np.ndarray:
    """The label values of (channels, ...) grey or RGB pixels, with or without alpha."""
    colour, alpha = (pixels[:-1], pixels[-1]) if len(pixels) in (2, 4) else (pixels, None)
    values = colour[0]
    if len(colour) == 3 and not (np.array_equal(*colour[:2]) and np.array_equal(*colour[1:])):
        red, green, blue = colour.astype(np.int32) >> 8 * (colour.dtype == np.uint16)
        values = np.where((red == green) & (green == blue), red, _COLOUR + (red << 16 | green << 8 | blue))
    if alpha is None or alpha.min() == alpha.max():
        return values
    if np.ptp(values[alpha > 0]) == 0:
        # One colour painted on a clear layer: the alpha is the mask, with its soft edge if it has one.
        painted = values[alpha > 0][0]
        return np.where(alpha > 0, painted, 0) if painted and np.ptp(alpha[alpha > 0]) == 0 else alpha
    return np.where(alpha > 0, values, 0)


def has_colours(values: np.ndarray) -> bool:
    """Whether label values came from colours, and can be written as such."""
    return _COLOUR <= values.max() < 2 * _COLOUR and not ((values > 255) & (values < _COLOUR)).any()


def as_colours(values: np.ndarray) -> np.ndarray:
    """The inverse of `colour_values`, as (3, ...) bytes."""
    packed = np.where(values < _COLOUR, values * 0x010101, values)
    return np.stack([packed >> 16, packed >> 8, packed]).astype(np.uint8)


def colour_name(value: int) -> str | None:
    return f"#{value - _COLOUR:06x}" if _COLOUR <= value < 2 * _COLOUR else None
