"""From shares `[..., arms]` to whole numbers of trials that sum to `batch [...]`."""

import numpy as np


def with_floor(shares: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """One test's shares, with those below their `floor` raised to it and the rest scaled down."""
    floors, raised = np.broadcast_to(floor, shares.shape), np.zeros(len(shares), bool)
    while shares[~raised].any():
        scaled = shares * (1 - floors[raised].sum()) / shares[~raised].sum()
        if not (too_low := ~raised & (scaled < floors)).any():
            return np.where(raised, floors, scaled)
        raised |= too_low
    return floors


def nearest(shares: np.ndarray, batch: np.ndarray | int) -> np.ndarray:
    """By largest remainder. Ties go to the earlier arm."""
    exact = _exact(shares, batch)
    trials = np.floor(exact).astype(np.int64)
    ranks = np.argsort(np.argsort(trials - exact, kind="stable"))
    return trials + (ranks < (batch - trials.sum(axis=-1))[..., None])


def drawn(shares: np.ndarray, batch: np.ndarray | int, rng: np.random.Generator) -> np.ndarray:
    """Each is rounded up or down at random, so that a small share is played now and then."""
    so_far = np.cumsum(_exact(shares, batch), axis=-1)
    so_far = np.floor(so_far + rng.uniform(0.001, 0.999, [*shares.shape[:-1], 1]))
    so_far[..., -1] = batch
    return np.diff(so_far, prepend=0).astype(np.int64)


def _exact(shares: np.ndarray, batch: np.ndarray | int) -> np.ndarray:
    return np.asarray(batch)[..., None] * shares / shares.sum(axis=-1, keepdims=True)
