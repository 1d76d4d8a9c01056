"""Both test environments fail on a forbidden action, wherever in a run it is played."""

import gin
import numpy as np
import pytest
import tensorflow as tf

import pe_agents
from pe_agents import envs
from pe_agents.envs.random_play import random_actions
from tests import helpers, toy_envs  # noqa: F401 - registers its environments.
from tests.helpers import RING, SMALL_GYM, TINY

FORBIDDING = "tests.toy_envs:Forbidding-v0"


def masked(asynchronous=False, **kwargs):
    key = kwargs.get("key", "action_mask")
    env = envs.Gymnasium("Forbidding-v0", 2, kwargs, asynchronous=asynchronous, action_mask_key=key)
    env.restart(0)
    assert env.offers_action_masks()
    env.use_action_masks()
    return env


def play(env, steps):
    time_step, rng, masks = env.restart(1), np.random.default_rng(0), []
    for _ in range(steps):
        outcome, time_step, _ = env.advance(random_actions(env, time_step, rng))
        masks.append([outcome.observation.action_mask, time_step.observation.action_mask])
    env.close()
    return np.array(masks, bool)


def test_every_source_gives_the_same_masks_and_a_time_limit_keeps_its_own():
    masks = play(masked(), 12)
    assert (masks.sum(axis=-1) == 2).all()
    differ = (masks[:, 0] != masks[:, 1]).any(axis=(1, 2))
    assert differ.tolist() == [False, False, True] * 4
    for options in [
        {"source": "method"},
        {"source": "observation", "key": "legal"},
        {"asynchronous": True},
    ]:
        np.testing.assert_array_equal(play(masked(**options), 12), masks)


@pytest.mark.parametrize(
    ("fault", "message"),
    [([0] * 4, "allows no action"), ([1, 1], "4 zeros and ones"), ([0, 1, 2, 3], "zeros and ones")],
)
def test_a_bad_mask_is_an_error(fault, message):
    with pytest.raises(pe_agents.RunError, match=message):
        play(masked(fault=fault), 3)


def test_a_key_that_names_nothing_is_refused():
    with pytest.raises(pe_agents.ConfigError, match="nor its info has 'legal'"):
        pe_agents.dry_run("swarm/gym.gin", "Gymnasium.action_mask_key = 'legal'")


def test_masks_are_obeyed_unless_the_config_says_otherwise():
    assert "Masks:       obeyed" in pe_agents.dry_run(helpers.TINY_FILES, TINY, env=FORBIDDING)
    ignoring = [*TINY, "Experiment.action_masks = False"]
    with pytest.raises(pe_agents.ConfigError, match=r"is forbidden.*action_masks=False ignores"):
        pe_agents.dry_run(helpers.TINY_FILES, ignoring, env=FORBIDDING)


SHORT_SIGHTED = ["SampledBackup.n_step = 1", "SampledBackup.gamma = 0.5"]
AGENTS = {
    "swarm on Reverb": ("swarm/gym.gin", [*SMALL_GYM, *SHORT_SIGHTED]),
    "stock on the ring": (
        "swarm/gym.gin",
        [*SMALL_GYM, *SHORT_SIGHTED, RING, "Experiment.agent = @stock_dqn"],
    ),
    "q_lambda": ("q_lambda/gym.gin", ["Schedule.update_every_steps = 128"]),
}


@pytest.mark.parametrize(
    ("agent", "source"), list(zip(AGENTS, ["info", "method", "observation"], strict=True))
)
def test_a_run_obeys_masks_and_so_does_its_export(agent, source, tmp_path):
    gin_file, bindings = AGENTS[agent]
    bindings = [*bindings, f"Gymnasium.kwargs = {{'source': {source!r}}}"]
    pe_agents.train(gin_file, bindings, env=FORBIDDING, steps=256, root_dir=tmp_path)
    signatures = tf.saved_model.load(str(tmp_path / "policy")).signatures
    inputs = {"count" if source == "observation" else "observation": tf.zeros([4, 1])}
    outputs = signatures["with_action_mask"](**inputs, action_mask=tf.eye(4, dtype=tf.bool))
    assert outputs["action"].numpy().tolist() == [10, 11, 12, 13]
    assert (np.isfinite(outputs["q_values"][:, 0]) == np.eye(4)).all()

    # An entry of the observation keeps its type.
    inputs["action_mask"] = tf.eye(4, dtype=tf.uint8 if source == "observation" else tf.bool)
    np.testing.assert_array_equal(
        signatures["serving_default"](**inputs)["action"], outputs["action"]
    )


@gin.configurable
class Alternating(envs.TensorEnvironment):
    """Action 1 pays 1 at first. Then it is forbidden, and action 0 ends the game at a cost of 1."""

    def __init__(self, batch_size, seed):
        super().__init__(tf.TensorSpec([1]), 2, batch_size, seed)

    def initial_state(self):
        return tf.zeros([self.batch_size])

    def transition(self, state, action):
        reward = tf.where(state == 0, tf.cast(action, tf.float32), -1.0)
        reward = tf.where((state == 1) & (action == 1), np.nan, reward)
        return state + 1, envs.Effect(reward, state == 1, {})

    def observe(self, state):
        return state[:, None]

    def action_mask(self, state):
        return tf.stack([state < 2, state == 0], axis=1)


def test_in_a_compiled_run_targets_skip_forbidden_actions(tmp_path):
    bindings = [*SHORT_SIGHTED, "Experiment.environment = @Alternating"]
    bindings += ["Schedule.warmup_steps = 64", "ensemble_dqn.prior_scale = 1"]
    pe_agents.train("swarm/gym.gin", bindings, steps=6_000, root_dir=tmp_path)
    q_values = pe_agents.load(tmp_path).q_values([[0], [1]], np.ones([2, 2]))
    assert q_values[:, :, 1][1].max() > -0.8  # A target that took it would be higher.
    np.testing.assert_allclose(q_values[0], [[-0.5, 0.5]] * 5, atol=0.05)
