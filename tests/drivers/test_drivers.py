import subprocess
import sys

import numpy as np
import psutil
import pytest
import tensorflow as tf
from tf_agents.trajectories import PolicyStep

from pe_agents.agents.policies import SeededPolicy
from pe_agents.bandits import BernoulliBandit
from pe_agents.config.request import Request
from pe_agents.drivers import FusedDriver, HostedDriver
from pe_agents.drivers.host_program import HostProgram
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
                trainer.agent.schedule.updates_between(np.array([step, step + num_envs]))
            )
        targets.add(trainer.algorithm.collect_policy.target_network.get_weights()[0].tobytes())
        assert len(targets) == 1 + 10
        assert trainer.algorithm.agent.train_step_counter == 250


@pytest.mark.parametrize("gin_file", ["swarm/gym.gin", "q_lambda/gym.gin"])
def test_one_call_a_tick_learns_what_separate_calls_do(gin_file):
    def train(make):
        bindings = ["Schedule.update_every_steps = 16", "Schedule.batch_size = 16"]
        bindings += ["Experiment.num_envs = 8"]
        # Where all rewards are alike, standardising them magnifies the two ways' rounding.
        bindings += ["Experiment.environment = 'examples.inventory:Inventory-v0'"] * (not period)
        with session.prepared(Request.create(gin_file, bindings + period)) as trainer:
            driver = make(trainer)
            driver.policy.reseed(0)  # Building a driver draws its first heads.
            driver.restart(0)
            chunks = [driver.advance(np.array([0, 1, 0, 2, 1])) for _ in range(5)]
            assert driver.policy.env_steps == 200
            return type(driver), chunks, trainer.algorithm.network.get_weights()

    period = ["Schedule.target_period_steps = 32"] * gin_file.startswith("swarm")
    kind, *fused = train(lambda trainer: trainer.driver)
    _, *separate = train(
        lambda x: HostedDriver(x.env, x.algorithm.collect_policy, x.algorithm, jit_compile=True)
    )
    assert kind is FusedDriver
    for ours, theirs in zip(tf.nest.flatten(fused), tf.nest.flatten(separate), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)


def test_arrays_cross_to_a_program_and_back_unchanged():
    rng = np.random.default_rng(0)
    arrays = [
        rng.integers(256, size=[2, 70, 70], dtype=np.uint8),
        np.array([[True], [False]]),
        np.int64([-(2**62) - 1, 1, -1, 2**63 - 1]),
        rng.normal(size=[3, 2]).astype(np.float32),
    ]
    specs = tuple(tf.TensorSpec(x.shape, x.dtype) for x in arrays)
    reverse = HostProgram(lambda *x: x[::-1], specs, specs[::-1], jit_compile=True)
    cores = psutil.Process().cpu_affinity()
    for _ in range(3):
        for sent, back in zip(arrays[::-1], reverse(*arrays), strict=True):
            np.testing.assert_array_equal(back, sent, strict=True)
    assert psutil.Process().cpu_affinity() == cores
    with pytest.raises(ValueError, match="shapes"):
        reverse(*arrays[:3], arrays[3].T)


class FirstAction(SeededPolicy):
    def _action(self, time_step, policy_state, seed=None):
        return PolicyStep(tf.zeros_like(time_step.reward, tf.int64))


def test_evaluation_does_not_favour_short_episodes_and_repeats_its_games():
    env = BernoulliBandit(300, horizon=[1, 40])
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
from pe_agents.runtime import programs
from pe_agents.training import session, state
from pe_agents.config.request import Request
from tests.helpers import RING, SMALL_GYM

run_flat, places = programs.Program.run_flat, set()

def checked(program, leaves):
    here = tf.identity(0.0).device
    assert {x.device for x in program._trace.captures if x.dtype == tf.resource} == {here}
    places.add((program._function.__name__, here[-5:]))
    return run_flat(program, leaves)

programs.Program.run_flat = checked
runs = [("bandit/pe_individual.gin", []), ("swarm/gym.gin", [*SMALL_GYM, RING])]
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
assert {("_sample", "CPU:0"), ("_learn", "CPU:1"), ("_play", "CPU:1")} <= places, places
"""


@pytest.mark.slow
def test_a_run_lives_on_the_chosen_device_and_its_export_on_any(tmp_path):
    command = [sys.executable, "-c", ON_A_SECOND_DEVICE, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, cwd=helpers.ROOT)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Device: CPU:1") == 2
    outputs = helpers.serve(tmp_path / "1/policy", observation=np.zeros([1, 4], np.float32))
    assert outputs["q_values"].shape == (1, 5, 2)
