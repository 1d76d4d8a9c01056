"""A user's wrappers change what the agent learns from, and neither its scores nor its export."""

import functools

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import wrappers

import pe_agents
from pe_agents import ConfigError, envs
from tests import helpers, toy_envs


class Generous(toy_envs.Counter):
    """Pays `amount` at each of its four steps."""

    def __init__(self, amount=12.5):
        super().__init__(length=4)
        self.amount = amount

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.amount, *rest


class ClipsInStep(gymnasium.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return np.maximum(observation, -10), *rest


def clipped(env):
    return wrappers.TransformObservation(env, lambda x: x.clip(-10, 10), env.observation_space)


def summed_and_clipped():
    return wrappers.ClipReward(wrappers.TransformReward(Generous(np.array([10, 2.5])), sum), 0, 1)


WRAPPED = {
    "Clipped": lambda: wrappers.ClipReward(Generous(), 0, 1),
    "Skipping": lambda: wrappers.ClipReward(wrappers.MaxAndSkipObservation(Generous(), 2), 0, 1),
    "Vector": summed_and_clipped,
}
gymnasium.register("Generous-v0", Generous)
gymnasium.register("ClippedLater-v0", lambda clip: clip(wrappers.NormalizeObservation(Generous())))
for _name, _make in WRAPPED.items():
    gymnasium.register(f"{_name}-v0", _make)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("name", WRAPPED)
def test_the_return_is_the_reward_beneath_a_factorys_wrappers(name, asynchronous):
    env = envs.Gymnasium(f"{name}-v0", 2, asynchronous=asynchronous)
    env.restart(0)
    steps = [env.advance([0, 0]) for _ in range(2 if name == "Skipping" else 4)]
    env.close()
    assert sum(step.scores["return"] for step in steps).tolist() == [50, 50]
    assert {float(x) for step in steps for x in step.outcome.reward} == {1}


def test_normalised_rewards_leave_the_scores_alone_and_their_statistics_are_kept(tmp_path):
    normalize = "Gymnasium.wrappers = ['gymnasium.wrappers.NormalizeReward']"
    for steps in (16, 20):
        assert (
            helpers.tiny(tmp_path, normalize, env="Generous-v0", steps=steps)["eval_return"] == 50
        )
    assert {row["return"] for row in helpers.rows(tmp_path, "episodes.csv")} == {"50"}
    last = max((tmp_path / "checkpoints").iterdir())
    name = "reward_statistics/.ATTRIBUTES/VARIABLE_VALUE"
    _, _, count = tf.train.load_variable(str(last / "model"), name)
    assert count == pytest.approx(10, abs=1.01)  # For each copy: the resumed part alone has 2.


@pytest.mark.parametrize("clip", [clipped, ClipsInStep])
def test_a_run_whose_export_could_not_normalise_is_refused(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(gymnasium.spec("ClippedLater-v0"), "kwargs", {"clip": clip})
    with pytest.raises(ConfigError, match="make NormalizeObservation the last"):
        helpers.tiny(tmp_path / "run", env="ClippedLater-v0")
    assert not (tmp_path / "run").exists()


def test_a_vector_reward_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(gymnasium.spec("Generous-v0"), "kwargs", {"amount": np.ones(2)})
    with pytest.raises(ConfigError, match=r"a reward of shape \(2,\), which must be one number"):
        helpers.tiny(tmp_path, env="Generous-v0")


def test_a_stored_run_goes_on_scoring_its_wrapped_reward():
    run = helpers.ROOT / "tests/fixtures/format2/observation_statistics"
    halved = functools.partial(wrappers.ClipReward, max_reward=0.5)
    bindings = {"Gymnasium.wrappers": [wrappers.NormalizeObservation, halved]}
    scores = pe_agents.evaluate(run, bindings, episodes=2)["agent"]
    assert (scores["return"] == scores["length"] / 2).all()
