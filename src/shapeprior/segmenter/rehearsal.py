"""Segmenting training scans like any others, to learn how results differ from the outlines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from shapeprior.compiled import in_threads
from shapeprior.evidence.evidence import Example
from shapeprior.fitting.logits import ranked, strongest, sure_background
from shapeprior.fitting.refinement import Refinement
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.segmenter.search import Search
from shapeprior.segmenter.signs import Signs, overlap

MOST_REHEARSALS = 6
MOST_OFFSET = 1.0
MOST_RESIZING = 1.25
_REHEARSED_VOXELS = 2_000_000


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """The `signs` of a result, and its (1 + labels, voxels) `logits` where the `truth` is known."""

    signs: Signs
    logits: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, search: Search, example: Example) -> Rehearsal:
        finding = search.find(example.scene.scan)
        refinement = Refinement.of(finding.scene, finding.placement, finding.observation)
        logits, truth = refinement.logits(), example.labels
        known = np.broadcast_to(True if truth.known is None else truth.known, truth.grid.shape).ravel()
        return cls(
            Signs.of(finding.scene, logits, refinement.shape_labels, finding.score),
            _on_grid_of(truth, logits).reshape(logits.channels, -1).compress(known, 1),
            truth.voxels.ravel()[known],
        )

    @cached_property
    def dice(self) -> float:
        return overlap(self.truth, strongest(self.logits))


def rehearsed(
    search: Search, examples: Sequence[Example], rng: np.random.Generator
) -> tuple[Search, list[Rehearsal]]:
    """The search without the biases that it shows on some examples, and its results there.

    Only learned evidence is corrected, since the other kinds are meant for scans of any contrast.
    """
    if not examples:
        return search, []
    count = np.clip(_REHEARSED_VOXELS // examples[0].labels.voxels.size, 2, MOST_REHEARSALS)
    chosen = [examples[index] for index in rng.permutation(len(examples))[:count]]
    if search.evidence.needs_scans:
        search = replace(search, size_factor=_size_factor(search, chosen))
    rehearsals = in_threads(partial(Rehearsal.of, search), chosen)
    if search.evidence.needs_scans and (found := [each for each in rehearsals if each.dice > 0.5]):
        search = replace(search, offsets=volume_offsets(found))
    return search, rehearsals


def _size_factor(search: Search, examples: Sequence[Example]) -> float:
    """The usual ratio of an object's true size to that at which it is located."""
    located = in_threads(lambda example: search.candidates(example.scene.scan)[0].pose, examples)
    ratios = [example.pose.scale / pose.scale for example, pose in zip(examples, located, strict=True)]
    return float(np.clip(np.median(ratios), 1 / MOST_RESIZING, MOST_RESIZING))


def volume_offsets(rehearsals: Sequence[Rehearsal]) -> tuple[float, ...]:
    """What to add to each label's logits for its total volume to be that of the outlines.

    Choosing the best class shrinks a label whose outline is uncertain, and so does the shape's depth.
    New scans are less certain than these, so a label that is too large here is left as it is.
    """
    contested, debts = zip(*map(_contested, rehearsals), strict=True)
    logits, owed = np.hstack(contested), np.sum(debts, 0)
    offsets = np.zeros((len(logits), 1), np.float32)
    for number in [*range(1, len(logits))] * 4:
        leads = logits[number] - np.delete(logits + offsets, number, 0).max(0)
        needed = np.concatenate([[0], np.sort(-leads), [MOST_OFFSET]])
        last = np.clip(owed[number], 0, len(leads))
        offsets[number] = needed[last : last + 2].clip(0, MOST_OFFSET).mean()
    return tuple(offsets[1:, 0].tolist())


def _contested(rehearsal: Rehearsal) -> tuple[np.ndarray, np.ndarray]:
    """The logits of the voxels that offsets may win, and how many of them each class is owed."""
    (winners, leads), classes = ranked(rehearsal.logits), len(rehearsal.logits)
    contested = leads < MOST_OFFSET
    owed = np.bincount(rehearsal.truth, minlength=classes) - np.bincount(
        winners[~contested], minlength=classes
    )
    return rehearsal.logits[:, contested], owed


def _on_grid_of(truth: LabelMap, logits: Image) -> np.ndarray:
    """The nearest logits. Beyond their box, the background is sure."""
    first, last = logits.grid.to_index(truth.grid.corners()[[0, -1]])
    values = sure_background(logits.channels, np.add(logits.grid.shape, 2))
    values[(slice(None), *[slice(1, -1)] * truth.grid.ndim)] = logits.voxels
    for axis, (start, end, size) in enumerate(zip(first, last, truth.grid.shape, strict=True), 1):
        values = values.take(np.linspace(start, end, size).round().astype(int) + 1, axis, mode="clip")
    return values
