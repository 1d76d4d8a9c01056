"""Other people's environments, with no Python written."""

import numpy as np
import pytest

import pe_agents
from pe_agents import ConfigError, envs
from tests import helpers, toy_envs  # noqa: F401 - registers its environments.


def test_wrappers_by_dotted_path_with_and_without_arguments():
    wrappers = [("gymnasium.wrappers.ClipReward", {"max_reward": 0.25})]
    env = envs.Gymnasium(
        "Counter-v0", wrappers=[*wrappers, "gymnasium.wrappers:TimeAwareObservation"]
    )
    env.restart(0)
    outcome = env.advance([0]).outcome
    assert (outcome.reward.tolist(), outcome.observation.tolist()) == ([0.25], [[1, 1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wrappers": ["gymnasium.wrappers.Nothing"]}, "cannot find the wrapper .*Nothing"),
        ({"wrappers": ["no_such_module.Wrapper"]}, "No module named 'no_such_module'"),
        ({"wrappers": "gymnasium.wrappers.ClipReward"}, "must be a list"),
        ({"wrappers": ["gymnasium.wrappers.RecordEpisodeStatistics", {}]}, "a wrapper is a"),
        ({"drop_entries": ["misson"]}, r"some of \['mission', 'table'\]"),
        ({"drop_entries": ["mission", "table"]}, "some of"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ConfigError, match=message):
        envs.Gymnasium("Talkative-v0", **options)


def test_a_tuple_becomes_named_entries():
    observation = envs.make("Blackjack-v1", 2).restart(0).observation
    assert list(observation) == ["observation_0", "observation_1", "observation_2"]
    assert (observation["observation_0"] >= 4).all()


def test_a_nested_multi_discrete_is_learned_once_the_text_is_dropped(tmp_path):
    bindings = [*helpers.SMALL_GYM, helpers.RING, "Experiment.num_envs = 8"]
    bindings += ["Gymnasium.drop_entries = ['mission']"]
    env = "tests.toy_envs:Talkative-v0"
    pe_agents.train("swarm/gym.gin", bindings, env=env, steps=1600, root_dir=tmp_path)
    inputs = {"table_0": np.zeros(3, np.int64), "table_1": np.int64([[6, -1], [6, 0], [6, 1]])}
    assert helpers.serve(tmp_path / "policy", **inputs)["action"].tolist() == [-1, 0, 1]
