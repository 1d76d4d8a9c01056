import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import PolicyStep

from pe_agents import envs
from pe_agents.agents.policies import SeededPolicy
from pe_agents.config.request import Request
from pe_agents.evaluation.scoring import Evaluator
from pe_agents.training import session
from tests import helpers


@pytest.mark.parametrize(
    ("gin_file", "num_envs"),
    [("swarm/gym.gin", 1), ("swarm/gym.gin", 8), ("bandit/pe_individual.gin", 8)],
)
def test_ten_target_copies_in_1000_steps(gin_file, num_envs):
    bindings = [
        f"Experiment.num_envs = {num_envs}",
        "Schedule.warmup_steps = 0",
        "Schedule.update_every_steps = 4",
        "Schedule.target_period_steps = 100",
        helpers.RING,
    ]
    with session.prepared(Request.create(gin_file, bindings)) as trainer:
        trainer.driver.restart(0)
        targets = set()
        for step in range(0, 1000, num_envs):
            targets.add(trainer.algorithm.collect_policy.target_network.get_weights()[0].tobytes())
            trainer.driver.advance(
                trainer.schedule.updates_between(np.array([step, step + num_envs]))
            )
        targets.add(trainer.algorithm.collect_policy.target_network.get_weights()[0].tobytes())
        assert len(targets) == 1 + 10
        assert trainer.algorithm.agent.train_step_counter == 250


class FirstAction(SeededPolicy):
    def _action(self, time_step, policy_state, seed=None):
        return PolicyStep(tf.zeros_like(time_step.reward, tf.int64))


def test_evaluation_does_not_favour_short_episodes_and_repeats_its_games():
    env = envs.BernoulliBandit(300, horizon=[1, 40])
    evaluate = Evaluator(env, FirstAction(env.time_step_spec(), env.action_spec(), 0), 1000, seed=1)
    scores = evaluate()
    assert len(scores["length"]) == 1000
    assert scores["length"].mean() == pytest.approx(20.5, abs=2)
    np.testing.assert_equal(evaluate(), scores)


ON_A_SECOND_DEVICE = """
import sys
from pe_agents import registry
registry.load()
import tensorflow as tf
tf.config.set_visible_devices([], "GPU")
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import pe_agents
from pe_agents.training import session, state
from pe_agents.config.request import Request
from tests.helpers import SMALL_GYM

runs = [("bandit/pe_individual.gin", []), ("swarm/gym.gin", SMALL_GYM)]
for index, (gin_file, bindings) in enumerate(runs):
    bindings = [*bindings, "Experiment.device = 'CPU:1'"]
    with session.prepared(Request.create(gin_file, bindings)) as trainer:
        root = tf.train.Checkpoint(items=list(state.items(trainer).values()))
        saved = tf.train.TrackableView(root).descendants()
        variables = [x for x in saved if isinstance(x, tf.Variable)]
        assert {v.device[-5:] for v in variables} == {"CPU:1"}
        assert tf.int32 not in {v.dtype for v in variables}, "a GPU cannot hold int32 variables"
    summary = pe_agents.train(gin_file, bindings, steps=80, root_dir=f"{sys.argv[1]}/{index}")
    assert summary["updates"] > 0
"""


def test_a_run_lives_on_the_chosen_device_and_its_export_on_any(tmp_path):
    command = [sys.executable, "-c", ON_A_SECOND_DEVICE, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, cwd=helpers.ROOT)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Device: CPU:1") == 2
    outputs = helpers.serve(tmp_path / "1/policy", observation=np.zeros([1, 4], np.float32))
    assert outputs["q_values"].shape == (1, 5, 2)
