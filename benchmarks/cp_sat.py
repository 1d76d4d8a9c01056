"""OR-Tools' CP-SAT on one job shop, for `job_shop`. It runs in the peers' venv.

Arguments: a file in the standard format, and rising numbers of seconds. Prints the best makespan
that one search had at each of those, or nan if it had none.
"""

import collections
import itertools
import math
import sys
from pathlib import Path

from ortools.sat.python import cp_model


class History(cp_model.CpSolverSolutionCallback):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[float, float]] = []

    def on_solution_callback(self) -> None:
        self.found.append((self.wall_time, self.objective_value))


def makespans(path: Path, seconds: list[float]) -> list[float]:
    jobs = [list(map(int, line.split())) for line in path.read_text().strip().splitlines()[1:]]
    model, horizon = cp_model.CpModel(), sum(sum(job[1::2]) for job in jobs)
    makespan, by_machine = model.new_int_var(0, horizon, "makespan"), collections.defaultdict(list)
    for job in jobs:
        starts = [model.new_int_var(0, horizon, "") for _ in job[::2]]
        steps = zip(job[::2], job[1::2], itertools.pairwise([*starts, makespan]), strict=True)
        for machine, duration, (start, following) in steps:
            by_machine[machine].append(model.new_fixed_size_interval_var(start, duration, ""))
            model.add(start + duration <= following)
    for intervals in by_machine.values():
        model.add_no_overlap(intervals)
    model.minimize(makespan)
    solver, history = cp_model.CpSolver(), History()
    solver.parameters.max_time_in_seconds = seconds[-1]
    solver.parameters.num_workers = 8  # With fewer, it leaves out much of its local search.
    solver.solve(model, history)
    return [min((x for t, x in history.found if t <= end), default=math.nan) for end in seconds]


if __name__ == "__main__":
    print(*makespans(Path(sys.argv[1]), list(map(float, sys.argv[2:]))))
