"""Scheduling a user's jobs, with a trained dispatcher or a rule."""

import dataclasses
import os
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

from pe_agents import limits
from pe_agents.annotations import Range, Whole, require
from pe_agents.errors import ConfigError, suggestion
from pe_agents.runs.finding import folders
from pe_agents.runtime import libraries
from pe_agents.scheduling import rules
from pe_agents.scheduling.instance import Instance, Time
from pe_agents.scheduling.rules import RULES


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Times are in the durations' unit, and count from 0.

    Attributes:
        starts: `starts[j][k]` is when operation k of job j begins.
        makespan: When the last operation ends.
        lower_bound: No schedule ends before this, though the best may end after it.
        found_by: The policy, or the rule that did better.
    """

    starts: list[list[Time]] = dataclasses.field(repr=False)
    makespan: Time
    lower_bound: Time
    found_by: str


def schedule(
    jobs: Iterable[Iterable[tuple[Hashable, float]]],
    policy: str | os.PathLike[str] = "job_shop",
    samples: int = 1,
    seed: int = 0,
) -> Schedule:
    """A feasible schedule with a short makespan. A trained policy's is no worse than any rule's.

    Args:
        jobs: `jobs[j]` lists (machine, duration) in order. A machine is any name, and a job may
            skip or revisit it. Durations may have any unit, and need not be whole.
        policy: A name in the zoo, a finished run on `JobShop`, or one rule alone:
            "shortest_processing_time", "most_work_remaining" or
            "flow_due_date_over_work_remaining".
        samples: The best of so many passes is kept. The first is greedy, and the rest are random.
        seed: Decides those.
    """
    require("samples", samples, Annotated[int, Range(1, limits.SCHEDULE_SAMPLES)])
    require("seed", seed, Whole)
    instance, best = Instance(jobs), None
    for name, order in _orders(instance, str(policy), samples, seed):
        makespan = instance.makespan(starts := instance.starts(order))
        if best is None or makespan < best[0]:
            best = makespan, name, starts
        if makespan <= instance.lower_bound:
            break
    assert best
    makespan, name, starts = best
    instance.require_feasible(starts)
    # Fractions that are added up in another order may differ in their last bit.
    return Schedule(instance.by_job(starts), makespan, min(instance.lower_bound, makespan), name)


def _orders(
    instance: Instance, policy: str, samples: int, seed: int
) -> Iterator[tuple[str, Iterable[int]]]:
    if policy in RULES:
        if samples > 1:
            raise ConfigError(f"{policy} has only one schedule: samples are for a trained policy")
        yield policy, rules.order(instance, RULES[policy])
        return
    if not Path(policy).exists() and policy not in folders():
        hint = suggestion(policy, [*RULES, *folders()])
        raise ConfigError(f"{policy} is no rule, run folder or name in the zoo{hint}")
    libraries.load_tensorflow()
    from pe_agents.scheduling import learned

    dispatcher = learned.load(Path(policy))
    yield from ((policy, order) for order in dispatcher.orders(instance, samples, seed))
    yield from ((name, rules.order(instance, rule)) for name, rule in RULES.items())
