"""The Bayes-optimal play of small bandits with uniform rates, by dynamic programming."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from pe_agents.annotations import Count, checked
from pe_agents.errors import ConfigError

MAX_STATES = 50_000_000


@checked
def optimal_regret(num_arms: Count, horizon: Count) -> float:
    """The least expected regret that any policy can have."""
    if (states := math.comb(horizon + 2 * num_arms, horizon)) > MAX_STATES:
        raise ConfigError(f"{num_arms} arms × {horizon} rounds has too many states: {states:,}")

    # For each way to have spread the plays, the wins to come, by each arm's wins so far.
    later = {plays: np.zeros(np.add(plays, 1)) for plays in _spreads(horizon, num_arms)}
    for rounds in reversed(range(horizon)):
        later = {
            plays: np.max([_q_value(later, plays, arm) for arm in range(num_arms)], axis=0)
            for plays in _spreads(rounds, num_arms)
        }
    return horizon * num_arms / (num_arms + 1) - later[(0,) * num_arms].item()


def _q_value(
    later: dict[tuple[int, ...], np.ndarray], plays: tuple[int, ...], arm: int
) -> np.ndarray:
    after = later[(*plays[:arm], plays[arm] + 1, *plays[arm + 1 :])].swapaxes(arm, -1)
    chance = np.arange(1, plays[arm] + 2) / (plays[arm] + 2)
    return (chance * (1 + after[..., 1:]) + (1 - chance) * after[..., :-1]).swapaxes(arm, -1)


def _spreads(plays: int, arms: int) -> Iterator[tuple[int, ...]]:
    for cuts in itertools.combinations_with_replacement(range(plays + 1), arms - 1):
        yield tuple(end - start for start, end in itertools.pairwise((0, *cuts, plays)))
