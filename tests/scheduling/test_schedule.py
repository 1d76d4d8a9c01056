import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from pe_agents import ConfigError, RunError, zoo
from pe_agents.scheduling import learned, schedule
from pe_agents.scheduling.instance import Instance
from pe_agents.scheduling.rules import RULES

# The example of OR-Tools' guide, whose optimum is 11.
THREE_JOBS = [[(0, 3), (1, 2), (2, 2)], [(0, 2), (2, 1), (1, 4)], [(1, 4), (2, 3)]]


def assert_feasible(jobs, found):
    """By comparing every two operations, with none of the library's code."""
    assert [len(x) for x in found.starts] == [len(x) for x in jobs]
    operations = [
        (j, k, machine, found.starts[j][k], found.starts[j][k] + duration)
        for j, job in enumerate(jobs)
        for k, (machine, duration) in enumerate(job)
    ]
    for j, k, machine, start, end in operations:
        assert start >= 0
        for other_j, other_k, other_machine, other_start, other_end in operations:
            if j == other_j and k < other_k:
                assert end <= other_start
            elif j != other_j and machine == other_machine:
                assert end <= other_start or other_end <= start
    assert found.lower_bound <= found.makespan == max(x[-1] for x in operations)


def random_jobs(jobs, machines, seed=0):
    rng = np.random.default_rng(seed)
    routes = (
        zip(rng.permutation(machines), rng.integers(1, 100, machines), strict=True)
        for _ in range(jobs)
    )
    return [list(route) for route in routes]


# Each size is compiled once, so all draws of a kind have the same.
@pytest.mark.parametrize(
    ("lengths", "machines"),
    [([5], 2), ([1, 2, 1, 1], 1), ([4, 0, 7, 1, 3], 3)],
    ids=["one job", "one machine", "unequal jobs"],
)
def test_odd_instances_get_feasible_schedules_no_worse_than_any_rule(lengths, machines):
    dispatcher = learned.load(zoo.folders()["job_shop"].path)
    for seed in range(40):
        rng, size = np.random.default_rng(seed), sum(lengths)
        names = rng.permutation(np.resize(["saw", "drill", "oven"][:machines], size))
        unit = [1, 0.1, 1e-12, 1e15, 10 ** rng.uniform(-9, 9, size), 0][seed % 6]
        steps = iter(zip(names, (unit * rng.integers(0, 4, size)).tolist(), strict=True))
        jobs = [[next(steps) for _ in range(length)] for length in lengths]
        assert_feasible(jobs, found := schedule(jobs))
        for rule in RULES:
            assert_feasible(jobs, by_rule := schedule(jobs, rule))
            assert found.makespan <= by_rule.makespan * (1 + 1e-12)
        instance = Instance(jobs)  # A rule that wins must not hide a fault of the policy's pass.
        instance.require_feasible(instance.starts(next(dispatcher.orders(instance))))


@pytest.mark.parametrize(
    ("rule", "starts"),
    [
        ("shortest_processing_time", [[2, 8, 10], [0, 2, 4], [0, 4]]),
        ("most_work_remaining", [[0, 4, 8], [3, 7, 8], [0, 4]]),
        ("flow_due_date_over_work_remaining", [[2, 8, 10], [0, 2, 4], [0, 4]]),
    ],
)
def test_the_rules_by_hand(rule, starts):
    found = schedule(THREE_JOBS, rule)
    assert (found.starts, found.lower_bound, found.found_by) == (starts, 10, rule)


def test_the_zoos_policy_beats_the_rules_in_any_unit_and_samples_only_improve_it():
    gains = []
    for seed in range(6):
        greedy = schedule(jobs := random_jobs(20, 10, seed))
        gains.append(greedy.makespan / min(schedule(jobs, rule).makespan for rule in RULES))
    assert np.mean(gains) < 0.97
    in_hours = [[(f"M{m}", Decimal(int(x)) / 64) for m, x in job] for job in jobs]
    assert schedule(in_hours).makespan == greedy.makespan / 64

    best = schedule(jobs := random_jobs(20, 10, seed=100), samples=17, seed=1)
    assert_feasible(jobs, best)
    assert best.makespan < schedule(jobs).makespan
    assert best == schedule(jobs, samples=17, seed=1)


def test_an_infeasible_schedule_is_never_returned(monkeypatch):
    for starts in ([0, 3, 5, 2, 7, 9, 5, 9], [0, 2, 5, 3, 7, 9, 5, 13]):
        monkeypatch.setattr(Instance, "starts", lambda *_, starts=starts: starts)
        with pytest.raises(RunError, match="not feasible"):
            schedule(THREE_JOBS, "most_work_remaining")


@pytest.mark.parametrize(
    ("jobs", "options", "message"),
    [
        ([[(0, 1)], [(0, 2), (1, -3)]], {}, "job 1, operation 1 has the duration -3"),
        ([[(0, float("nan"))]], {}, "the duration nan"),
        ([[(0, "3")]], {}, "the duration '3'"),
        ([[(float("nan"), 3)]], {}, "must be a pair"),
        ([(0, 3), (1, 2)], {}, "job 0, operation 0 must be a pair"),
        ([[], []], {}, "no operations"),
        ({"a": [(0, 1)]}, {}, "must be a list of jobs, not this dict"),
        (pd.DataFrame({"job": [1]}), {}, "not this DataFrame"),
        ([[(0, 1)] * 3] * 6_667, {}, "over 20,000 operations"),
        (iter(list, None), {}, "over 20,000 jobs"),
        (THREE_JOBS, {"samples": 0}, "samples must be"),
        (THREE_JOBS, {"policy": "jobshop"}, "did you mean job_shop"),
        (THREE_JOBS, {"policy": "bandit"}, "not a finished run on JobShop"),
        (THREE_JOBS, {"policy": "most_work_remaining", "samples": 2}, "only one schedule"),
    ],
)
def test_bad_input_is_named(jobs, options, message):
    with pytest.raises(ConfigError, match=message):
        schedule(jobs, **options)


def test_a_rule_needs_no_tensorflow_and_the_policy_no_tf_agents():
    code = (
        "import sys; from pe_agents.scheduling import schedule;"
        "schedule([[(0, 1)]], 'most_work_remaining'); assert 'tensorflow' not in sys.modules;"
        "import pe_agents.scheduling.learned; assert 'tf_agents' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
