"""Training a network on an endless stream of samples."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.network import Network, rectify, softmax

Draw = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""Fresh float32 rows, and each one's class."""

BATCH = 512
RATE = 0.004
MODE = "adam"
DAMP = 0.03
DECAY = 0.3
MOMENTUM = 0.9


class Learner:
    def __init__(self, sizes: Sequence[int], rng: np.random.Generator) -> None:
        self.layers = [
            np.vstack([rng.normal(0, np.sqrt(1 / inputs), (inputs, outputs)), np.zeros(outputs)]).astype(
                np.float32
            )
            for inputs, outputs in itertools.pairwise(sizes)
        ]
        self.first = [np.zeros_like(layer) for layer in self.layers]
        self.second = [np.zeros_like(layer) for layer in self.layers]
        self.cov = [None] * len(self.layers)
        self.pre = [None] * len(self.layers)
        self.steps = 0

    def study(self, rows, classes, rates, rng):
        order = rng.permutation(len(rows))
        count = len(rows) // BATCH
        loss = 0
        for i, rate in enumerate(np.linspace(*rates, count, endpoint=False)):
            batch = order[i * BATCH : (i + 1) * BATCH]
            loss += self.step(rows[batch], classes[batch], rate, i == 0)
        return loss / count

    def step(self, rows, classes, rate, refresh):
        self.steps += 1
        inputs = [rows]
        for layer in self.layers[:-1]:
            inputs.append(inputs[-1] @ layer[:-1])
            rectify(inputs[-1], layer[-1])
        error = softmax(inputs[-1] @ self.layers[-1][:-1] + self.layers[-1][-1])
        loss = -np.log(error[np.arange(len(rows)), classes]).mean() if refresh else 0
        error[np.arange(len(rows)), classes] -= 1
        error *= np.float32(1 / len(rows))
        bias = error.sum(0)
        for depth in reversed(range(len(self.layers))):
            layer = self.layers[depth]
            gradient = np.empty_like(layer)
            np.matmul(inputs[depth].T, error, out=gradient[:-1])
            gradient[-1] = bias
            if depth:
                error = error @ layer[:-1].T
                bias = _gate(error, inputs[depth])
            if refresh and MODE != "adam":
                x = np.column_stack([inputs[depth], np.ones(len(rows), np.float32)])
                c = x.T @ x / len(x)
                self.cov[depth] = c = c if self.cov[depth] is None else 0.7 * self.cov[depth] + 0.3 * c
                d = c + DAMP * np.trace(c) / len(c) * np.eye(len(c), dtype=np.float32)
                if MODE == "foof":
                    self.pre[depth] = np.linalg.inv(d).astype(np.float32)
                else:
                    w, v = np.linalg.eigh(d)
                    self.pre[depth] = ((v / np.sqrt(w)) @ v.T).astype(np.float32)
            if MODE == "adam":
                layer -= _adam(gradient, self.first[depth], self.second[depth], rate, self.steps, MOMENTUM)
            elif MODE == "white":
                p = self.pre[depth]
                layer -= p @ _adam(
                    p @ gradient, self.first[depth], self.second[depth], rate, self.steps, MOMENTUM
                )
            elif MODE == "foof":
                m = self.first[depth]
                m *= np.float32(MOMENTUM)
                m += gradient
                u = self.pre[depth] @ m
                n = np.sqrt(np.maximum(np.einsum("ij,ij->j", u, m), 0)) + 1e-12
                layer -= u * (np.float32(rate * 10) / n)
            elif MODE == "muon":
                m = self.first[depth]
                m *= np.float32(MOMENTUM)
                m += gradient
                p = self.pre[depth]
                u = p @ (m * np.float32(MOMENTUM) + gradient)
                u /= np.linalg.norm(u) + 1e-12
                for _ in range(4):
                    a = u.T @ u
                    u = 3.4445 * u + u @ (-4.775 * a + 2.0315 * a @ a)
                layer -= p @ u * np.float32(rate * 10)
            if DECAY:
                layer *= np.float32(1 - DECAY * rate)
        return loss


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
def _adam(gradient, first, second, rate, step, momentum):
    g, m, v = gradient.reshape(-1), first.reshape(-1), second.reshape(-1)
    scale = np.float32(rate * np.sqrt(1 - 0.99**step) / (1 - momentum**step))
    for i in range(len(g)):
        value = g[i] + np.float32(1e-12)
        m[i] += np.float32(1 - momentum) * (value - m[i])
        v[i] += np.float32(0.01) * (value * value - v[i])
        g[i] = scale * m[i] / (np.sqrt(v[i]) + np.float32(1e-8))
    return gradient


def train_network(draw: Draw, sizes: Sequence[int], rounds: int, rng: np.random.Generator) -> Network:
    learner = Learner(sizes, rng)
    rates = RATE * np.interp(np.linspace(0, 1, rounds + 1), [0, 0.03, 1], [0.1, 1, 0])
    for span in itertools.pairwise(rates):
        learner.study(*draw(rng), span, rng)
    return Network(tuple(learner.layers))
