"""A policy's expected regret without any sampling, where games are small enough."""

from collections.abc import Callable

import numpy as np

from pe_agents.annotations import Count, checked
from pe_agents.errors import ConfigError

MAX_STATES = 2_000_000  # In one round.


@checked
def exact_regret(
    play: Callable[[np.ndarray], np.ndarray], num_arms: Count, horizon: Count
) -> float:
    """Follows every state that `play` can reach, with its chance under uniform rates.

    `play` maps observations to arms. It must be free of randomness, and equivariant.
    """
    # An arm's record is one number, and a state is its arms' records, sorted.
    base = horizon + 1
    states, wins = np.zeros([1, num_arms], np.int64), 0.0
    chances: np.ndarray = np.ones(1)
    for rounds_left in range(horizon, 0, -1):
        if len(states) > MAX_STATES:
            raise ConfigError(f"{num_arms} arms × {horizon} rounds has too many states")
        played, won = np.divmod(states, base)
        observation = np.stack([played, won, np.full_like(won, rounds_left)], axis=-1)
        arm = np.arange(num_arms) == np.asarray(play(observation.astype(np.float32)))[:, None]
        winning = chances * (won[arm] + 1) / (played[arm] + 2)
        wins += winning.sum()
        successors = np.sort(np.concatenate([states + arm * base, states + arm * (base + 1)]))
        states, same = np.unique(successors, axis=0, return_inverse=True)
        chances = np.bincount(same, np.concatenate([chances - winning, winning]))
    return horizon * num_arms / (num_arms + 1) - wins
