"""One researcher's path: own scores, a baseline, a search, a warm start and the best policy."""

import dataclasses
import json
import subprocess
import sys

import gin
import gymnasium
import pytest
import tensorflow as tf

import pe_agents
from pe_agents.callbacks import StopAtScore
from pe_agents.config.request import Request
from pe_agents.training import session, warm_start
from tests import helpers

SCORED = ["Gymnasium.scores = {'is_right': 'mean', 'steps': 'last'}"]


class Guess(gymnasium.Env):
    """The right action, of 1 and 2, is the cue plus 1."""

    observation_space = gymnasium.spaces.Tuple(
        [gymnasium.spaces.Text(3), gymnasium.spaces.Dict(cue=gymnasium.spaces.Discrete(2))]
    )
    action_space = gymnasium.spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        self.cue = self.np_random.integers(2)
        return "abc", {"cue": self.cue}

    def step(self, action):
        self.steps += 1
        info = {"is_right": action == self.cue + 1, "steps": self.steps}
        return self.observe(), float(info["is_right"]), self.steps == 4, False, info


gymnasium.register("Guess-v0", Guess)
GUESS = [
    "Experiment.environment = 'Guess-v0'",
    "TEXT = [0]",
    "Gymnasium.drop_entries = %TEXT",
    "SampledBackup.gamma = 0",
    "SGD.learning_rate = 0.5",
    "Evaluation.every_steps = 40",
    "Evaluation.episodes = 8",
    *SCORED,
]


def train(folder, *bindings, **options):
    bindings = [*helpers.TINY, *GUESS, *bindings]
    return pe_agents.train(helpers.TINY_FILES, bindings, root_dir=folder, **options)


@gin.configurable
def unlearning(targets, predictions):
    return -tf.abs(targets + 2 * tf.sign(targets - 0.5) - predictions)


def always_one(observation):
    return 1


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, seen = tmp_path_factory.mktemp("run"), []
    train(folder, steps=2_000, callbacks=[seen.append, len, StopAtScore(1, "is_right")])
    assert [row["env_steps"] for row in seen] == [int(x["env_steps"]) for x in helpers.rows(folder)]
    return folder


def test_a_callback_ends_a_run_at_a_score_of_the_users_own(run, capsys):
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["ended_by"], summary["eval_is_right"], summary["eval_steps"]) == (
        "callback",
        1,
        4,
    )
    assert 0 < summary["env_steps"] < 2_000
    for episode in helpers.rows(run, "episodes.csv"):
        assert float(episode["is_right"]) == float(episode["return"]) / 4
    assert {"eval/is_right", "train/is_right"} <= set(helpers.scalars(run))
    train(run, steps=2_000)
    assert "finished already" in capsys.readouterr().out


def test_tensorboard_has_the_config_as_text_and_as_hyperparameters(run):
    (events,) = (run / "tensorboard").iterdir()
    records = map(
        tf.compat.v1.Event.FromString, tf.data.TFRecordDataset(str(events)).as_numpy_iterator()
    )
    values = {x.metadata.plugin_data.plugin_name: x for e in records for x in e.summary.value}
    assert b"    SGD.learning_rate = 0.5" in values["text"].tensor.string_val[0]
    assert b"SGD.learning_rate" in values["hparams"].metadata.plugin_data.content


def test_a_loaded_policy_takes_the_environments_own_observation(run):
    policy = pe_agents.load(run)
    assert [policy(("abc", {"cue": cue})) for cue in (0, 1)] == [1, 2]
    assert policy((["a", "b"], {"cue": [1, 0]})).tolist() == [2, 1]
    assert policy.q_values(("abc", {"cue": 0})).shape == (1, 2)
    with pytest.raises(pe_agents.ConfigError, match=r"lacks .'observation_0_cue'"):
        policy({"cue": 0})
    with pytest.raises(pe_agents.ConfigError, match="leave out dropped entries"):
        policy(("abc", {"cue": 0}, 1))
    with pytest.raises(pe_agents.ConfigError, match="takes no mask"):
        policy(("abc", {"cue": 0}), [1, 0])


def test_loading_needs_no_tf_agents():
    code = (
        "import sys, pe_agents; policy = pe_agents.load('bandit');"
        "print(policy([[5, 0, 1], [5, 5, 1], [5, 1, 1]]), 'tf_agents' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=helpers.ROOT) == b"1 False\n"


def test_a_function_plays_the_agents_episodes_and_is_drawn_in_a_report(run, tmp_path):
    baselines = {
        "one": always_one,
        "right": lambda x, mask: x["observation_0_cue"] + mask.sum() - 1,
    }
    played = pe_agents.evaluate(run, episodes=50, baselines=baselines)
    assert played["right"]["return"].tolist() == played["agent"]["return"].tolist() == [4] * 50
    assert played["one"]["is_right"].mean() == pytest.approx(0.5, abs=0.1)
    pe_agents.report(run, tmp_path, metric="eval_is_right", baselines={"Right": baselines["right"]})
    assert (
        "| Environment | Right |\n| --- | ---: |\n| Guess-v0 | 1 |"
        in (tmp_path / "report.md").read_text()
    )
    with pytest.raises(pe_agents.RunError, match="baseline bad picks 0, which cannot"):
        pe_agents.evaluate(run, baselines={"bad": lambda _: 0})


def test_the_best_policy_outlasts_worse_ones_and_a_resume(run, tmp_path):
    # It starts from perfect play, and then climbs its loss.
    bindings = ["SampledBackup.td_loss = @unlearning", "SGD.learning_rate = 0.05"]
    for steps in (24, 120):
        summary = train(tmp_path / "run", *bindings, steps=steps, init_from=run)
    assert helpers.rows(tmp_path / "run")[0]["eval_return"] == "4"
    assert summary["eval_return"] < 4
    assert summary["best_step"] <= 40
    assert pe_agents.evaluate(tmp_path / "run", best=True)["agent"]["return"].mean() == 4
    both_cues = (["a", "b"], {"cue": [0, 1]})
    assert pe_agents.load(tmp_path / "run", best=True)(both_cues).tolist() == [1, 2]
    assert pe_agents.load(tmp_path / "run")(both_cues).tolist() != [1, 2]
    pe_agents.export(tmp_path / "run", tmp_path / "best", best=True)
    assert pe_agents.load(tmp_path / "best")({"observation_0_cue": [0, 1]}).tolist() == [1, 2]
    (tmp_path / "run/best.npz").write_bytes(b"PK")
    with pytest.raises(pe_agents.ConfigError, match=r"best\.npz is damaged"):
        pe_agents.evaluate(tmp_path / "run", best=True)


def test_a_warm_start_says_what_it_could_not_take():
    bindings = ["BernoulliBandit.num_arms = 4", "individual_network.units = [15, 7]"]
    with session.prepared(Request.create("bandit/pe_individual.gin", bindings)) as trainer:

        def start_from(name):
            trainer.experiment = dataclasses.replace(trainer.experiment, init_from=name)
            return " ".join(warm_start.apply(trainer))

        assert "Took 1 of 3 layers from pe_individual. These have no" in start_from("pe_individual")
        first = pe_agents.zoo.load("pe_individual").weights[0].numpy()
        assert (trainer.algorithm.collect_policy.target_network.get_weights()[0] == first).all()
        with pytest.raises(pe_agents.ConfigError, match="no layer of pong has the role and shapes"):
            start_from("pong")


@pytest.mark.parametrize(
    ("binding", "cause"),
    [
        ("Gymnasium.scores = {'steps': 'median'}", "takes one of"),
        ("Gymnasium.scores = {'is_rigth': 'last'}", "no info of this episode had 'is_rigth'"),
        ("Evaluation.best_by = '-regret'", "no score regret"),
        ("Experiment.callbacks = [@StopAtScore]", "needs parentheses"),
    ],
)
def test_a_mistake_is_named(binding, cause):
    with pytest.raises(pe_agents.ConfigError, match=cause):
        pe_agents.dry_run(helpers.TINY_FILES, [*helpers.TINY, *GUESS, binding])
