"""A run's counters, and the means that build up between two log rows."""

import dataclasses

import numpy as np

from pe_agents.drivers.interface import Chunk
from pe_agents.envs import Goal
from pe_agents.errors import RunError

_HUGE_LOSS = 1e9
_MANY_TARGETS = 0.05


@dataclasses.dataclass
class Progress:
    """Plain numbers, which a checkpoint holds as JSON."""

    env_steps: int = 0
    updates: int = 0
    episodes: int = 0
    seconds: float = 0.0
    timed_steps: int = 0
    timed_seconds: float = 0.0
    last_row_steps: int = -1
    goal_total: float = 0.0  # Of the goal's score, over all episodes.
    episodes_to_solve: int | None = None
    stopped_short_of: int | None = None  # The run's `steps`, when a callback ended it.
    evaluation: dict[str, float] = dataclasses.field(default_factory=dict)
    only_action: int | list | None = None  # If the last evaluation played no other.
    peak_loss: float = 0.0  # Of the rows so far.
    targets_beyond_bins: float = 0.0  # Their share, in the last row that had updates.
    # Since the last row: each column's [numerator, denominator].
    ratios: dict[str, list[float]] = dataclasses.field(default_factory=dict)

    def record(self, chunk: Chunk, updates: int, goal: Goal | None) -> dict[str, np.ndarray]:
        """Counts a chunk in, and returns the columns of the episodes that ended in it."""
        ticks, num_envs = chunk.ended.shape
        steps = self.env_steps + num_envs * np.arange(1, ticks + 1)
        _require_finite(chunk, steps)
        episodes = {name: totals[chunk.ended] for name, totals in chunk.totals.items()}
        for name, values in episodes.items():
            self._add(f"train_{name}", values.sum(), len(values))
        for name, sums in chunk.learning.items():
            self._add(name, sums.sum(dtype=np.float64), updates)
        if goal is not None and self.episodes_to_solve is None:
            self._check(goal, episodes[goal.score])
        self.env_steps = int(steps[-1])
        self.updates += updates
        self.episodes += int(chunk.ended.sum())
        return {"env_steps": steps[np.nonzero(chunk.ended)[0]], **episodes}

    def record_speed(self, steps: int, seconds: float) -> None:
        self._add("steps_per_second", steps, seconds)
        self.timed_steps += steps
        self.timed_seconds += seconds

    @property
    def steps_per_second(self) -> float | None:
        return self.timed_steps / self.timed_seconds if self.timed_steps else None

    def has_crossed(self, period: int) -> bool:
        """Whether a multiple of `period` has been reached since the last row."""
        return self.env_steps // period > self.last_row_steps // period

    def take_row(self) -> dict[str, float]:
        means = {name: total / count for name, (total, count) in self.ratios.items() if count}
        self.ratios = {}
        self.peak_loss = max(self.peak_loss, means.get("loss", 0))
        self.targets_beyond_bins = means.get("targets_beyond_bins", self.targets_beyond_bins)
        self.last_row_steps = self.env_steps
        counters = ("env_steps", "updates", "episodes", "seconds")
        return {name: getattr(self, name) for name in counters} | means

    def symptoms(self) -> list[str]:
        """Signs that it has failed to learn, though nothing has gone wrong with the program."""
        found = []
        if not self.updates:
            found.append("it ended before its first update, so the policy is untrained")
        if self.peak_loss >= _HUGE_LOSS:
            found.append(
                f"the loss reached {self.peak_loss:.2g}, so the values have diverged or the "
                "rewards are too large to learn from"
            )
        if self.targets_beyond_bins >= _MANY_TARGETS:
            found.append(
                f"{self.targets_beyond_bins:.0%} of the last targets were too large for the "
                "histograms, which need more bins"
            )
        if self.only_action is not None:
            found.append(f"the policy played action {self.only_action} in every evaluated state")
        return found

    def _check(self, goal: Goal, scores: np.ndarray) -> None:
        counts = self.episodes + np.arange(1, len(scores) + 1)
        solved = counts[(self.goal_total + np.cumsum(scores)) / counts > goal.mean_above]
        self.goal_total += float(scores.sum())
        self.episodes_to_solve = int(solved[0]) if len(solved) else None

    def _add(self, name: str, amount: float, weight: float) -> None:
        total, count = self.ratios.get(name, (0, 0))
        self.ratios[name] = [total + float(amount), count + weight]


def _require_finite(chunk: Chunk, steps: np.ndarray) -> None:
    faults = [
        (np.nonzero(~np.isfinite(values))[0][0], order, field)
        for order, (field, values) in enumerate(
            {"reward": chunk.totals["return"], **chunk.learning}.items()
        )
        if not np.isfinite(values).all()
    ]
    if faults:
        tick, _, field = min(faults)
        raise RunError(f"the {field} is NaN or infinite at step {steps[tick]}")
