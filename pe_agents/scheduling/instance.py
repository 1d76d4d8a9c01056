"""A user's job shop, in their own numbers: checking it, timing an order, and checking that."""

import collections
import itertools
import math
import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any

import numpy as np

from pe_agents import limits
from pe_agents.errors import ConfigError, RunError

Time = int | float


class Instance:
    """Operations count through all jobs in turn, and machines in order of first use.

    Attributes:
        job, machine, durations: Of each operation. Whole durations stay `int`.
        ends: For each job, one past its last operation.
        lower_bound: No schedule ends sooner: the longest job, or the busiest machine with the least
            work that must come before and after it.
    """

    def __init__(self, jobs: Iterable[Iterable[tuple[Hashable, float]]]) -> None:
        operations: list[tuple[Hashable, Time]] = []
        sizes = []
        for j, job in enumerate(_listed(jobs, "jobs", "jobs")):
            steps = _listed(job, f"job {j}", "(machine, duration) pairs")
            sizes.append(len(steps))
            if len(operations) + len(steps) > limits.OPERATIONS:
                raise ConfigError(f"there are over {limits.OPERATIONS:,} operations, the limit")
            operations += [_operation(x, f"job {j}, operation {k}") for k, x in enumerate(steps)]
        if not operations:
            raise ConfigError("there are no operations to schedule")
        numbers_by_name: dict[Hashable, int] = {}
        self.machine = np.array(
            [numbers_by_name.setdefault(x, len(numbers_by_name)) for x, _ in operations]
        )
        self.num_machines = len(numbers_by_name)
        self.durations = [duration for _, duration in operations]
        if not sum(map(float, self.durations)) < math.inf:
            raise ConfigError("the durations add up to more than a float can hold")
        self.job, self.ends = np.repeat(range(len(sizes)), sizes), np.cumsum(sizes)
        self.firsts = self.ends - sizes
        by_job = self.by_job(self.durations)
        self.work_before = [x for job in by_job for x in _running_sums(job)]
        self.work_after = [x for job in by_job for x in _running_sums(job[::-1])[::-1]]
        self.lower_bound = max(*map(sum, by_job), *map(self._machine_bound, self._by_machine()))

    def by_job(self, values: Sequence[Time]) -> list[list[Time]]:
        return [list(values[first:end]) for first, end in zip(self.firsts, self.ends, strict=True)]

    def starts(self, order: Iterable[int]) -> list[Time]:
        """Each operation starts as early as those before it in `order` allow."""
        starts: list[Time] = [0] * len(self.durations)
        job_free: list[Time] = [0] * len(self.ends)
        machine_free: list[Time] = [0] * self.num_machines
        for index in order:
            job, machine = self.job[index], self.machine[index]
            starts[index] = max(job_free[job], machine_free[machine])
            job_free[job] = machine_free[machine] = starts[index] + self.durations[index]
        return starts

    def makespan(self, starts: Sequence[Time]) -> Time:
        return max(start + duration for start, duration in zip(starts, self.durations, strict=True))

    def require_feasible(self, starts: Sequence[Time]) -> None:
        spans = [(start, start + x) for start, x in zip(starts, self.durations, strict=True)]
        jobs = (spans[first:end] for first, end in zip(self.firsts, self.ends, strict=True))
        machines = (sorted(spans[i] for i in own) for own in self._by_machine())
        for sequence in itertools.chain(jobs, machines):
            if any(end > start for (_, end), (start, _) in itertools.pairwise([(0, 0), *sequence])):
                raise RunError("the schedule is not feasible, which is a fault of pe-agents")

    def _by_machine(self) -> Iterable[list[int]]:
        found = collections.defaultdict(list)
        for index, machine in enumerate(self.machine.tolist()):
            found[machine].append(index)
        return found.values()

    def _machine_bound(self, own: list[int]) -> Time:
        head, tail = (min(work[i] for i in own) for work in (self.work_before, self.work_after))
        return head + sum(self.durations[i] for i in own) + tail


def _running_sums(values: list[Time]) -> list[Time]:
    return list(itertools.accumulate(values, initial=0))[:-1]


def _listed(value: Any, name: str, parts: str) -> list:
    is_table = hasattr(value, "columns")  # Iterating one gives its columns' names.
    if (
        not isinstance(value, Iterable)
        or isinstance(value, Mapping | Set | str | bytes)
        or is_table
    ):
        raise ConfigError(f"{name} must be a list of {parts}, not this {type(value).__name__}")
    if len(listed := list(itertools.islice(value, limits.OPERATIONS + 1))) > limits.OPERATIONS:
        raise ConfigError(f"{name} has over {limits.OPERATIONS:,} {parts}, the limit")
    return listed


def _operation(value: Any, name: str) -> tuple[Hashable, Time]:
    is_pair = isinstance(value, tuple | list | np.ndarray) and len(value) == 2
    if not is_pair or not isinstance(value[0], Hashable) or value[0] != value[0]:  # A NaN.
        raise ConfigError(f"{name} must be a pair (machine, duration), not {value!r}")
    machine, duration = value
    duration = duration.item() if isinstance(duration, np.generic) else duration
    is_number = isinstance(duration, numbers.Real | Decimal) and not isinstance(duration, bool)
    if not is_number or duration != duration or not 0 <= duration < 1e300:
        raise ConfigError(f"{name} has the duration {duration!r}, but needs a number, at least 0")
    return machine, int(duration) if duration == int(duration) else float(duration)
