"""Training a network on an endless stream of samples."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from shapeprior.compiled import alongside, kernel
from shapeprior.evidence.network import Network, rectify, softmax

Samples = tuple[np.ndarray, np.ndarray]
"""Rows of float32 features, and the class of each."""

BATCH = 512
RATE = 0.015
MOMENTUM = 0.9
DAMPING = 0.03
DECAY = 0.08


def train_network(
    draw: Callable[[], Samples],
    hidden: Sequence[int],
    classes: int,
    rounds: int,
    rng: np.random.Generator,
    report: Callable[[int, int], None] | None = None,
) -> Network:
    """Minimise cross-entropy on `rounds` fresh draws. Each is made while the one before is studied."""
    samples = draw()
    layers = [_Layer(*sizes, rng) for sizes in itertools.pairwise([samples[0].shape[1], *hidden, classes])]
    rates = RATE * np.interp(np.linspace(0, 1, rounds + 1), [0, 0.03, 1], [0.1, 1, 0])
    for number, span in enumerate(itertools.pairwise(rates), 1):
        _, samples = alongside(partial(_study, layers, samples, span, rng), draw)
        if report:
            report(number, rounds)
    return Network(tuple(layer.weights for layer in layers))


def gradients(network: Network, rows: np.ndarray, classes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each layer, its inputs and the gradient of the mean cross-entropy in its weights."""
    inputs = [rows]
    for layer in network.layers[:-1]:
        inputs.append(inputs[-1] @ layer[:-1])
        rectify(inputs[-1], layer[-1])
    error = softmax(inputs[-1] @ network.layers[-1][:-1] + network.layers[-1][-1])
    error[np.arange(len(rows)), classes] -= 1
    error *= np.float32(1 / len(rows))
    by_bias, result = np.ones(len(rows), np.float32) @ error, []
    for layer, seen in zip(network.layers[::-1], inputs[::-1], strict=True):
        gradient = np.empty_like(layer)
        np.matmul(seen.T, error, out=gradient[:-1])
        gradient[-1] = by_bias
        result.append((seen, gradient))
        if seen is not rows:
            error = error @ layer[:-1].T
            by_bias = _gate(error, seen)
    return result[::-1]


class _Layer:
    """Descends with momentum in the coordinates in which its inputs are white.

    Neighbouring intensities are strongly correlated, and this needs about a third of Adam's steps.
    """

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        self.weights = np.zeros((inputs + 1, outputs), np.float32)
        self.weights[:-1] = rng.normal(0, inputs**-0.5, (inputs, outputs))
        self._velocity = np.zeros_like(self.weights)
        self._moments = self._whitening = np.zeros((inputs + 1, inputs + 1), np.float32)

    def watch(self, inputs: np.ndarray) -> None:
        inputs = np.column_stack([inputs, np.ones(len(inputs), np.float32)])
        fresh = inputs.T @ inputs / np.float32(len(inputs))
        self._moments = 0.7 * self._moments + 0.3 * fresh if self._moments.any() else fresh
        floor = DAMPING * self._moments.diagonal().mean() * np.eye(len(fresh), dtype=np.float32)
        self._whitening = np.linalg.inv(self._moments + floor)

    def step(self, gradient: np.ndarray, rate: float) -> None:
        self._velocity *= np.float32(MOMENTUM)
        self._velocity += gradient
        _move(self.weights, self._whitening @ self._velocity, self._velocity, rate, 1 - DECAY * rate)


def _study(
    layers: list[_Layer], samples: Samples, rates: tuple[float, float], rng: np.random.Generator
) -> None:
    (rows, classes), network = samples, Network(tuple(layer.weights for layer in layers))
    batches = rng.permutation(len(rows)).reshape(-1, BATCH)
    for number, rate in enumerate(np.linspace(*rates, len(batches), endpoint=False)):
        batch = batches[number]
        for layer, (inputs, gradient) in zip(
            layers, gradients(network, rows.take(batch, 0), classes[batch]), strict=True
        ):
            if number == 0:
                layer.watch(inputs)
            layer.step(gradient, rate)


@kernel
def _gate(error: np.ndarray, activations: np.ndarray) -> np.ndarray:
    """Stop the error at units that were off, and sum it for the bias."""
    total = np.zeros(error.shape[1], np.float32)
    for n in range(error.shape[0]):
        for j in range(error.shape[1]):
            value = error[n, j] if activations[n, j] > 0 else np.float32(0)
            error[n, j] = value
            total[j] += value
    return total


@kernel
def _move(weights: np.ndarray, direction: np.ndarray, velocity: np.ndarray, rate: float, kept: float) -> None:
    """Change each unit's output by `rate`, as a root mean square over its inputs."""
    lengths = np.zeros(weights.shape[1], np.float32)
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            lengths[j] += direction[i, j] * velocity[i, j]
    for j in range(weights.shape[1]):
        lengths[j] = rate / (np.sqrt(max(lengths[j], np.float32(0))) + 1e-7)
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            weights[i, j] = np.float32(kept) * weights[i, j] - lengths[j] * direction[i, j]
            # A unit that is always off would otherwise fade into the slow subnormal numbers.
            velocity[i, j] = velocity[i, j] if abs(velocity[i, j]) > 1e-12 else np.float32(0)
