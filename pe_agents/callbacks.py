"""Functions that see each row of a run's log, and may end the run."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import gin
import numpy as np

from pe_agents.errors import RunError, suggestion

__all__ = ["StopAtScore"]

# A row has the `eval_` columns only at an evaluation. Returning True ends the run.
Callback = Callable[[Mapping[str, float]], Any]


@gin.configurable(module="pe_agents")
@dataclasses.dataclass(frozen=True)
class StopAtScore:
    """Ends a run once an evaluation's `score` is at least `target`, or with a minus, at most."""

    target: float
    score: str = "return"

    def __call__(self, row: Mapping[str, float]) -> bool:
        return "eval_return" in row and signed(row, self.score) >= self.target * sign(self.score)


def is_true(answer: Any) -> bool:
    """True, or a tensor or array that holds it. A number, such as `file.write`'s count, is not."""
    return answer is True or (hasattr(answer, "dtype") and _is_one_true(np.asarray(answer)))


def _is_one_true(array: np.ndarray) -> bool:
    return array.dtype == bool and array.size == 1 and array.item()


def scores_in(row: Mapping[str, float]) -> dict[str, float]:
    return {key.removeprefix("eval_"): row[key] for key in row if key.startswith("eval_")}


def signed(row: Mapping[str, float], score: str) -> float:
    """An evaluation's score, such that higher is better: "-regret" is minus `eval_regret`."""
    scores = scores_in(row)
    if (name := score.removeprefix("-")) not in scores:
        raise RunError(f"an evaluation has no score {name}{suggestion(name, scores)}")
    return scores[name] * sign(score)


def sign(score: str) -> int:
    return -1 if score.startswith("-") else 1
