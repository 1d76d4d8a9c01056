"""Baselines see what an export takes, one episode at a time, on the agent's games."""

import sys
import types

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import pe_agents
from launch.outcome import print_outcome
from pe_agents import envs
from pe_agents.analysis import scoreboard
from pe_agents.bandits import Greedy
from pe_agents.evaluation.baselines import evaluator
from tests import helpers


class Recall(gymnasium.Env):
    """Shows 20 or 21 once, and then 0. The last step pays for saying which it was."""

    observation_space, action_space = spaces.Box(0, 30, [1]), spaces.Discrete(2)
    steps_taken = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.left = self.np_random.integers([0, 1], [2, 6])
        return np.float32([20 + self.cue]), {}

    def step(self, action):
        Recall.steps_taken += 1
        self.left -= 1
        reward = float(self.left == 0 and action == self.cue)
        return np.float32([0]), reward, self.left == 0, False, {}


gymnasium.register("Recall-v0", Recall)
NORMALIZED = "Gymnasium.wrappers = ['gymnasium.wrappers.NormalizeObservation']"


class Remembering:
    def reset(self):
        self.first = None

    def __call__(self, observation):
        self.first = observation[0] if self.first is None else self.first
        return int(self.first > 20)


def train(folder, *bindings):
    bindings = [*helpers.TINY, *bindings]
    return pe_agents.train(helpers.TINY_FILES, bindings, env="Recall-v0", steps=16, root_dir=folder)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), NORMALIZED)["root_dir"]


def test_a_baseline_with_memory_plays_each_raw_episode_through(run):
    baselines = {"instance": Remembering(), "class": Remembering}
    played = pe_agents.evaluate(run, episodes=40, baselines=baselines)
    for name in baselines:
        assert played[name]["return"].tolist() == [1] * 40
        assert played[name]["length"].tolist() == played["agent"]["length"].tolist()


def test_a_runs_own_policy_scores_as_the_agent_does(run):
    played = pe_agents.evaluate(run, episodes=40, baselines={"own": pe_agents.load(run)})
    assert 0 < played["agent"]["return"].mean() < 1
    np.testing.assert_equal(played["own"], played["agent"])


def test_a_masked_runs_own_policy_is_given_the_mask():
    taxi = helpers.ROOT / "tests/fixtures/format2/masks"
    played = pe_agents.evaluate(taxi, episodes=3, baselines=[pe_agents.load(taxi)])
    np.testing.assert_equal(played["Policy"], played["agent"])


def test_baselines_of_one_name_are_all_scored(run, monkeypatch):
    for module, action in [("old", 0), ("new", 1)]:
        rules = types.SimpleNamespace(rule=lambda _, action=action: action)
        monkeypatch.setitem(sys.modules, module, rules)
    listed = ["old.rule", "new.rule", "mine=new.rule", lambda _: 0, lambda _: 1]
    played = pe_agents.evaluate(run, episodes=20, baselines=listed)
    assert list(played) == ["agent", "old.rule", "new.rule", "mine", "<lambda>", "<lambda> 5"]
    assert (played["old.rule"]["return"] + played["new.rule"]["return"]).tolist() == [1] * 20


def test_functions_and_policies_are_one_kind_and_meet_the_same_compiled_games():
    def greedy(arms):
        return np.argmax((arms[:, 1] + 1) / (arms[:, 0] + 2))

    named = f"Evaluation.yardsticks = {{'named': '{__name__}:first_arm'}}"
    short = [named, "BernoulliBandit.horizon = [3, 9]"]
    played = pe_agents.evaluate("pe_individual", short, episodes=30, baselines=[greedy, Greedy])
    for name, scores in played["Greedy"].items():
        np.testing.assert_allclose(played["greedy"][name], scores, atol=1e-6)
    assert set(played["named"]["best_arm_share"].round(3)) == {0, 1}


def first_arm(observation):
    return 0


def test_a_copy_that_has_played_its_episodes_stands_still(run):
    lengths, taken = [], []
    for episodes in (16, 48):
        Recall.steps_taken = 0
        lengths.append(pe_agents.evaluate(run, episodes=episodes)["agent"]["length"].sum())
        taken.append(Recall.steps_taken)
    assert np.diff(taken) == np.diff(lengths)


def test_scores_say_how_many_episodes_were_cut(tmp_path, capsys):
    summary = train(tmp_path, "Gymnasium.max_episode_steps = 2", "Evaluation.episodes = 16")
    assert 0 < summary["cut_episodes"] < 16
    print_outcome(summary)
    assert f"{summary['cut_episodes']} of its 16 episodes were cut" in capsys.readouterr().out

    played = pe_agents.evaluate(tmp_path, baselines=[first_arm])
    whole = pe_agents.evaluate(tmp_path, "Gymnasium.max_episode_steps = 9")["agent"]
    for scores in played.values():
        assert scores["truncated"].tolist() == (whole["length"] > 2).tolist()
    cut = (whole["length"] > 2).sum()
    assert f"time limit: {cut} for agent, {cut} for first_arm" in scoreboard.render(played)


def test_small_and_large_scores_keep_their_digits():
    scores = {"return": np.array([0.0006, 0.0008]), "profit": np.array([19_811.2] * 2)}
    assert scoreboard.render({"agent": scores}).split()[2:7] == [
        *("agent", "0.0007", "±", "0.0013", "19,811")
    ]


class Crates(gymnasium.Env):
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        crates=spaces.Box(0, 1, (2, 1)), crates_mask=spaces.MultiBinary(2)
    )

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action), True, False, {}


def test_a_baseline_is_not_told_that_padding_can_be_played():
    def play(baseline):
        return evaluator("mine", baseline, envs.Gymnasium(Crates), 1, 0, False)()["return"]

    with pytest.raises(pe_agents.ConfigError, match="read the observation's crates_mask"):
        play(lambda _, mask: mask.argmax())
    assert play(lambda _, action_mask=None: int(action_mask is None)) == 1


def test_a_second_parameter_gets_the_mask_unless_it_is_a_setting(run):
    baselines = {
        "needed": lambda _, playable: playable.sum() - 1,
        "named": lambda _, action_mask=None: action_mask.sum() - 1,
        "setting": lambda _, action=1: action,
        "options": lambda _, **options: 1,
    }
    played = pe_agents.evaluate(run, episodes=8, baselines=baselines)
    assert len({tuple(played[name]["return"]) for name in baselines}) == 1
