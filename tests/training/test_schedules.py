"""ε, the learning rate and β are shares of the run, whatever its length."""

import math
import sys

import pytest
import tensorflow as tf

import pe_agents
from pe_agents.config import gin_text, schedules
from pe_agents.runtime.clock import Clock
from tests import helpers

ANNEALED = [
    "Experiment.optimizer = @SGD",
    "SGD.learning_rate = @CosineDecay()",
    "Experiment.prioritization = @Prioritization",
    "Schedule.warmup_steps = 0",
]


def column(folder, name):
    return {int(row["env_steps"]): float(row[name]) for row in helpers.rows(folder)}


def test_steps_alone_set_every_schedule_and_raising_them_starts_learning_again(tmp_path):
    helpers.tiny(tmp_path, *ANNEALED, steps=80)
    epsilon, beta = column(tmp_path, "epsilon"), column(tmp_path, "importance_exponent")
    assert [epsilon[x] for x in (0, 8, 16, 80)] == pytest.approx([1, 0.525, 0.05, 0.05])
    assert [beta[x] for x in (0, 40, 80)] == pytest.approx([0.4, 0.7, 1])
    rate = column(tmp_path, "learning_rate")
    assert [rate[x] for x in (0, 40, 80)] == pytest.approx([1e-3, 0.51e-3, 0.02e-3])

    helpers.tiny(tmp_path, *ANNEALED, steps=176)
    assert column(tmp_path, "learning_rate")[88] == pytest.approx(0.51e-3)
    assert column(tmp_path, "importance_exponent")[88] == pytest.approx(0.7)


def test_a_run_that_a_callback_exits_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    def train(name, **options):
        bindings = [
            "Adam.learning_rate = @CosineDecay()",
            "CosineDecay.initial_learning_rate = 0.1",
        ]
        bindings += ["Exploration.initial_epsilon = 1", "Exploration.decay_share = 0.9"]
        bindings += ["Logging.every_steps = 50", "Evaluation.episodes = 1"]
        folder = tmp_path / name
        pe_agents.train("bandit/pe_individual.gin", bindings, steps=150, root_dir=folder, **options)
        return helpers.weights(folder), helpers.rows(folder)

    with pytest.raises(SystemExit, match="enough"):
        train("broken", callbacks=[lambda row: row["env_steps"] == 50 and sys.exit("enough")])
    assert (tmp_path / "broken/checkpoints/000001").is_dir()
    assert train("broken") == train("whole")


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (schedules.PolynomialDecay(1, end_learning_rate=0), 0.75),
        (schedules.PolynomialDecay(1, decay_steps=20, end_learning_rate=0), 0.5),
        (schedules.CosineDecay(1), (1 + math.cos(math.pi / 4)) / 2),
        (schedules.CosineDecay(1, decay_steps=20), 0.5),
        (schedules.CosineDecay(0, warmup_target=1.0, warmup_steps=40), 0.25),
        (schedules.CosineDecay(0, warmup_target=1.0, warmup_steps=5), (1 + 0.5**0.5) / 2),
    ],
)
def test_a_rate_at_the_tenth_optimiser_step_a_quarter_of_the_way_from_the_warm_up(
    schedule, expected
):
    with Clock(planned_steps=500, warmup_steps=100).running() as clock:
        clock.steps.assign(200)
        assert float(schedule(tf.constant(10, tf.int64))) == pytest.approx(expected, rel=1e-5)


def test_only_the_thesis_fixes_a_schedule_in_steps():
    fixed = {
        (str(path.relative_to(gin_text.SHIPPED)), name, value)
        for path in gin_text.SHIPPED.rglob("*.gin")
        if "sweeps" not in path.parts
        for name, value in gin_text.bound_values([path]).items()
        if name.endswith(("decay_steps", "anneal_steps"))
    }
    assert fixed == {("swarm/atari.gin", "Exploration.decay_steps", 200_000)}
