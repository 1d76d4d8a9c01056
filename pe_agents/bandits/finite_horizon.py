"""The finite-horizon Gittins index of a Bernoulli arm with a uniform prior.

It is the highest sure payout per round that trying the arm, with the option to switch
to that payout for good, still beats over the rounds left.
"""

import functools

import numpy as np

from pe_agents.errors import ConfigError

MAX_HORIZON = 500  # The table has horizon³ / 6 entries.
_PAYOUTS = np.linspace(0, 1, 129, dtype=np.float32)


def position(played: np.ndarray, won: np.ndarray, rounds_left: np.ndarray) -> np.ndarray:
    """Where a state stands in `index_table`. Takes integer arrays or tensors."""
    end = played + rounds_left  # Playing the arm leaves this as it is.
    return (end - 1) * end * (end + 1) // 6 + played * (played + 1) // 2 + won


@functools.cache
def index_table(horizon: int) -> np.ndarray:
    """The index of every state with `played + rounds_left <= horizon`, by `position`.

    Backward induction values the arm against a grid of payouts at once, and the index
    is interpolated where trying it stops paying.
    """
    if horizon > MAX_HORIZON:
        raise ConfigError(
            f"the finite-horizon index covers up to {MAX_HORIZON} rounds: "
            "for longer games, bind Evaluation.yardsticks without it"
        )
    blocks = []
    for end in range(horizon, 0, -1):
        option = np.zeros([end + 1, len(_PAYOUTS)], np.float32)  # [won, payout]
        for played in range(end - 1, -1, -1):
            mean = np.arange(1, played + 2, dtype=np.float32)[:, None] / (played + 2)
            gain = option[:-1] + mean * (1 + option[1:] - option[:-1]) - _PAYOUTS
            blocks.append(_zero_crossing(gain))
            option = np.maximum(gain, 0, out=gain)
    return np.concatenate(blocks[::-1])


def _zero_crossing(gain: np.ndarray) -> np.ndarray:
    """Where each row, which falls from positive to negative over the payouts, is zero."""
    rows, after = np.arange(len(gain)), np.argmax(gain <= 0, axis=1)
    above, below = gain[rows, after - 1], gain[rows, after]
    return _PAYOUTS[after] + _PAYOUTS[1] * below / (above - below)
