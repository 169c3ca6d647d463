"""Undoing a middle's sag, so that its muscles look alike from pig to pig (Hansen 2005, chapter 10)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from shapeprior.carcass.bending import find_bends, find_flanks
from shapeprior.carcass.piece import MARGIN, Piece, find_piece
from shapeprior.carcass.skin import find_skins
from shapeprior.carcass.stack import AIR, stack_of
from shapeprior.carcass.surface import outlines
from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.warp import piecewise_affine


@dataclass(frozen=True, eq=False)
class Straightening:
    """A warp of each slice, from the scan's grid `source` to `grid` and back.

    `meshes` holds each slice's triangles before and after, in pixels of the slices padded by `padding`.
    `reference` is the index of the slice that the others were bent to resemble.
    """

    source: Grid
    piece: Piece
    meshes: dict[int, tuple[np.ndarray, np.ndarray]]
    padding: np.ndarray
    reference: int

    @cached_property
    def grid(self) -> Grid:
        """The scan's own grid, enlarged only where the lifted flank needs room."""
        stack = self.piece.stack
        affine = stack.grid.affine.copy()
        affine[:-1, -1] = stack.grid.to_world(-self.padding[:, 0])
        padded = Grid(tuple(stack.grid.shape + self.padding.sum(1)), affine)
        return padded.cropped(stack.turn.flips).transposed(np.argsort(stack.turn.order).tolist())

    @cached_property
    def image(self) -> Image:
        """The straightened meat in HU, with air in place of board and table."""
        meat = self.piece.on_scan_grid(self.piece.voxels, AIR)
        return Image(self.grid, self._warped(meat, AIR, order=1, back=False))

    def forward(self, labels: LabelMap) -> LabelMap:
        """Labels of the scan, moved onto the straightened scan."""
        return self._moved(labels, self.source, self.grid, back=False)

    def back(self, labels: LabelMap) -> LabelMap:
        """Labels of the straightened scan, moved onto the scan."""
        return self._moved(labels, self.grid, self.source, back=True)

    def _moved(self, labels: LabelMap, start: Grid, end: Grid, back: bool) -> LabelMap:
        if not labels.grid.matches(start):
            scan = "straightened scan" if back else "scan"
            raise InputError(
                f"the labels are on {labels.grid}, but the {scan} is on {start}; give labels of that"
            )
        known = labels.known
        if known is not None:
            known = ~self._warped(np.broadcast_to(~known, start.shape), False, 0, back, edges=True)
        return replace(labels, grid=end, voxels=self._warped(labels.voxels, 0, 0, back), known=known)

    def _warped(
        self, voxels: np.ndarray, empty: float, order: int, back: bool, edges: bool = False
    ) -> np.ndarray:
        """With `edges`, the slices are only padded or cropped, as suits a mark of whole slices."""
        turn = self.piece.stack.turn
        slices = np.array(turn.apply(voxels), order="C")
        if not back:
            slices = (
                np.pad(slices, self.padding, "edge")
                if edges
                else np.pad(slices, self.padding, constant_values=empty)
            )
        for index, meshes in {} if edges else self.meshes.items():
            start, end = meshes[::-1] if back else meshes
            pixels = slices[index]
            origins = piecewise_affine(end, start, pixels.shape)
            filled = np.isfinite(origins)
            places = [origins[filled].imag, origins[filled].real]
            values = ndimage.map_coordinates(pixels, places, order=order, cval=empty)
            pixels[np.isfinite(piecewise_affine(start, start, pixels.shape))] = empty
            pixels[filled] = values
        if back:
            slices = slices[tuple(map(slice, self.padding[:, 0], slices.shape - self.padding[:, 1]))]
        return turn.undo(slices)

    def __repr__(self) -> str:
        return f"Straightening({len(self.meshes)} slices bent like slice {self.reference}, on {self.grid})"


def plan_straightening(image: Image, reference: int | None = None) -> Straightening:
    """`reference` is the index of a slice without sag, counted from 0 in the scan's own order."""
    piece = find_piece(stack_of(image), restore=False)
    stack = piece.stack
    indices = range(len(stack.voxels))[stack.turn.flips[0]][piece.box[0]]
    if reference is not None and reference not in indices:
        raise InputError(
            f"slice {reference} holds no meat; give a reference from {min(indices)} to {max(indices)}"
        )
    slices = [outlines(piece, index) for index in range(len(indices))]
    split = complex(np.mean([skin.points[0] for skin in find_skins(piece, slices, 60) if skin]))
    flanks = find_flanks([loops[0].points if loops else None for loops in slices], split)
    bends, chosen = find_bends(flanks, None if reference is None else indices.index(reference))

    corner = complex(piece.box[2].start - MARGIN, piece.box[1].start - MARGIN)
    meshes, reached = {}, [np.zeros(1)]
    for k, flank in enumerate(flanks):
        if flank is not None:
            both = np.array([flank.mesh(), flank.mesh(bends[k])])
            meshes[piece.box[0].start + k] = (
                both.real / stack.step.real + 1j * both.imag / stack.step.imag + corner
            )
    reached += [_lifted(before, after, piece.box) for before, after in meshes.values()]
    points = np.concatenate(reached)
    extent = np.array([[0, 0], *([-part.min(), part.max() + 1] for part in (points.imag, points.real))])
    padding = np.maximum(np.ceil(extent).astype(int) - np.outer(stack.grid.shape, [0, 1]), 0)
    shift = complex(padding[2, 0], padding[1, 0])
    pairs = {index: (before + shift, after + shift) for index, (before, after) in meshes.items()}
    return Straightening(image.grid, piece, pairs, padding, indices[chosen])


def _lifted(before: np.ndarray, after: np.ndarray, box: tuple[slice, ...]) -> np.ndarray:
    """Where the mesh's corners go, less what they overhung the piece's box before."""
    inside = np.clip(before.real, box[2].start, box[2].stop - 1) + 1j * np.clip(
        before.imag, box[1].start, box[1].stop - 1
    )
    turn = np.exp(1j * np.angle((after[:, 1:2] - after[:, :1]) * (before[:, 1:2] - before[:, :1]).conj()))
    return (after + (inside - before) * turn).ravel()
