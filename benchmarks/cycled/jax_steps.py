"""Runs a compiled gradient, which XLA launches as a graph, and checks each result, until the input ends."""

import os
import select
import sys

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np


def loss(weights, batch):
    for layer in weights:
        batch = jax.numpy.tanh(batch @ layer)
    return (batch**2).mean()


random = np.random.default_rng(0)
weights = [jax.device_put(random.normal(size=(64, 64)).astype("f4") / 8) for _ in range(4)]
batches = random.normal(size=(3, 32, 64)).astype("f4")
gradient = jax.jit(jax.grad(loss))
expected = [np.asarray(gradient(weights, batch)[0]) for batch in batches]
while not select.select([sys.stdin], [], [], 0)[0]:
    for batch, first in zip(batches, expected, strict=True):
        assert np.allclose(gradient(weights, batch)[0], first, atol=1e-6)
