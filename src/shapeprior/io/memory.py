"""Arrays, and nibabel and SimpleITK images, treated like files that are already open."""

from typing import Any

import numpy as np

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.io.channels import Spacing, checked_spacing
from shapeprior.io.formats.stored import MILLIMETRES, RAS_TO_LPS, Meaning, Stored


def is_array(held: Any) -> bool:
    return _library(held) is None and (hasattr(held, "__array__") or isinstance(held, list | tuple))


def stored_from(held: Any, spacing: Spacing = None, channels: int | None = None) -> Stored:
    """No voxels are copied from an array. `spacing` and `channels` are for arrays, which state neither."""
    if _library(held) == "nibabel":
        return _from_nibabel(held)
    if _library(held) == "SimpleITK":
        return _from_simpleitk(held)
    if not is_array(held):
        raise InputError(
            f"cannot use a {type(held).__name__}; give a path, an array, or a nibabel or SimpleITK image"
        )
    try:
        array = (
            np.ma.filled(held.astype(np.float32), np.nan) if np.ma.isMaskedArray(held) else np.asarray(held)
        )
    except ValueError:
        raise InputError("its rows differ in length; give an array") from None
    if array.ndim not in (2, 3, 4):
        raise InputError(
            f"the array has shape {array.shape}; give [y, x] or [z, y, x], with any channels last"
        )
    colour = array.dtype == np.uint8 and array.ndim > 2 and array.shape[-1] in (3, 4)
    if array.ndim == 3 and np.size(spacing) > 1:  # type: ignore[arg-type]
        has_channels = np.size(spacing) == 2  # type: ignore[arg-type]
    else:
        has_channels = array.ndim == 4 or (array.ndim == 3 and (colour or array.shape[-1] == channels))
    voxels = array.T if has_channels else array.T[np.newaxis]
    shape = voxels.shape[1:]
    grid = Grid.regular(shape, None if spacing is None else checked_spacing(spacing, len(shape))[::-1])
    meaning: Meaning = "colour" if has_channels and colour and channels != 4 else "channels"
    return Stored(grid, lambda: voxels, len(voxels), meaning)


def held_like(voxels: np.ndarray, held: Any) -> Any:
    """Voxels on the grid that `stored_from(held)` gave, in the type and axis order of `held`."""
    if _library(held) == "nibabel":
        result = type(held)(np.array(voxels).reshape(held.shape[:3]), held.affine, held.header)
        result.set_data_dtype(voxels.dtype)
        return result
    if _library(held) == "SimpleITK":
        import SimpleITK

        result = SimpleITK.GetImageFromArray(voxels.reshape(held.GetSize()).T)
        result.CopyInformation(held)
        return result
    shape = np.shape(held)
    return np.array(voxels.T).reshape(shape if np.prod(shape) == voxels.size else shape[:-1])


def _library(held: Any) -> str | None:
    """Found by name, so that neither library is imported for those who do not use it."""
    packages = {cls.__module__.partition(".")[0] for cls in type(held).__mro__}
    if "nibabel" in packages and hasattr(held, "affine"):
        return "nibabel"
    return "SimpleITK" if "SimpleITK" in packages else None


def _from_nibabel(image: Any) -> Stored:
    shape = (*image.shape, 1)[:3]
    if image.affine is None:
        grid = Grid.regular(shape)
    else:
        unit = image.header.get_xyzt_units()[0] if hasattr(image.header, "get_xyzt_units") else "mm"
        scale = MILLIMETRES.get(unit, 1.0)
        grid = Grid(shape, np.diag([scale, scale, scale, 1]) @ RAS_TO_LPS @ image.affine)
    volumes = int(np.prod(image.shape[3:]))
    meaning: Meaning = "volumes" if volumes > 1 and image.shape[3] > 1 else "channels"
    return Stored(
        grid, lambda: np.moveaxis(np.asarray(image.dataobj).reshape(*shape, volumes), -1, 0), volumes, meaning
    )


def _from_simpleitk(image: Any) -> Stored:
    import SimpleITK

    ndim, channels = image.GetDimension(), image.GetNumberOfComponentsPerPixel()
    if ndim > 3:
        raise InputError(
            f"the image has size {image.GetSize()}; give a 2D or 3D one, with contrasts as components"
        )
    affine = np.eye(ndim + 1)
    affine[:-1, :-1] = np.reshape(image.GetDirection(), (ndim, ndim)) * image.GetSpacing()
    affine[:-1, -1] = image.GetOrigin()
    # SimpleITK gives a picture without a spacing the identity.
    grid = Grid(image.GetSize(), affine, calibrated=ndim == 3 or not np.array_equal(affine, np.eye(3)))
    colour = channels in (3, 4) and image.GetPixelID() == SimpleITK.sitkVectorUInt8
    meaning: Meaning = "colour" if colour else "channels"
    return Stored(
        grid, lambda: SimpleITK.GetArrayFromImage(image).T.reshape(-1, *grid.shape), channels, meaning
    )
