"""The dispatching rules as players of `JobShop`, for `Evaluation.yardsticks`."""

import functools

import numpy as np

from pe_agents.scheduling.observation import DELAY, DURATION, FLOW_SHARE, WORK_LEFT
from pe_agents.scheduling.rules import RULES


def _play(rule: str, observation: dict[str, np.ndarray]) -> int:
    """Each rule reads columns that rank the candidates as its own quantities do."""
    rows = observation["candidates"][observation["candidates_mask"] > 0].astype(float)
    left = rows[:, WORK_LEFT]
    priorities = RULES[rule](rows[:, DURATION], rows[:, FLOW_SHARE] * left, left)
    return int(np.lexsort([priorities, rows[:, DELAY]])[0])


shortest_processing_time, most_work_remaining, flow_due_date_over_work_remaining = (
    functools.partial(_play, rule) for rule in RULES
)
