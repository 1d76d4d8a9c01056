"""Dispatching rules: of the operations that can start soonest, the lowest priority value goes."""

from collections.abc import Callable, Iterator

import numpy as np

from pe_agents.scheduling.instance import Instance

# From each operation's duration, and its job's work up to its end and from its start.
Priority = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

RULES: dict[str, Priority] = {
    "shortest_processing_time": lambda duration, flow, left: duration,
    "most_work_remaining": lambda duration, flow, left: -left,
    "flow_due_date_over_work_remaining": lambda duration, flow, left: flow / (left + 1e-300),
}


def order(instance: Instance, priority: Priority) -> Iterator[int]:
    """The operations as they are dispatched. No machine idles while it could work."""
    duration, before, after = (
        np.array(x, float) for x in (instance.durations, instance.work_before, instance.work_after)
    )
    with np.errstate(over="ignore"):
        priorities = priority(duration, before + duration, duration + after)
    waiting = instance.firsts[instance.firsts < instance.ends]  # Each open job's next operation.
    job_free, machine_free = np.zeros(len(waiting)), np.zeros(instance.num_machines)
    while len(waiting):
        starts = np.maximum(job_free, machine_free[instance.machine[waiting]])
        soonest = np.flatnonzero(starts == starts.min())
        place = soonest[priorities[waiting[soonest]].argmin()]
        yield (index := int(waiting[place]))
        job_free[place] = machine_free[instance.machine[index]] = starts[place] + duration[index]
        waiting[place] += 1
        if waiting[place] == instance.ends[instance.job[index]]:
            waiting, job_free = np.delete(waiting, place), np.delete(job_free, place)
