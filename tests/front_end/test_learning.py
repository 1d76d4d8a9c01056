"""`learn`, `Run` and the agents' settings."""

import functools
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import networks
import pe_agents
from networks import keras
from pe_agents import DQN, ConfigError, QLambda, Run, learn, rules
from pe_agents.bandits import BernoulliBandit
from pe_agents.config import code_checksum, gin_text, objects
from pe_agents.front_end import edits
from tests import helpers, toy_envs

SMALL = {"Experiment.jit_compile": False, "Evaluation.episodes": 2, "Logging.every_steps": 8}
TINY = {"num_envs": 2, "batch_size": 4, "warmup_steps": 8, "n_step": 1, "heads": 1}
GREEDY = {"acting_rule": rules.greedy_actions, "target_rule": rules.greedy_actions}


def linear(observation_spec, num_actions, num_heads):
    x = keras.Input(observation_spec.shape)
    q_values = keras.layers.Dense(num_heads * num_actions)(x)
    return keras.Model(x, keras.layers.Reshape([num_heads, num_actions])(q_values))


def tiny(env, network=linear, steps=16, **options):
    agent = DQN(network=network, **TINY, **GREEDY)
    return learn(env, agent, steps=steps, bindings=SMALL, quiet=True, **options)


def bound(run):
    return gin_text.bound_values([run.path / "config.gin"])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def forget(monkeypatch):
    """Calling it leaves this process knowing no more of a run's objects than another would."""
    return lambda: monkeypatch.setattr(objects, "_IN_THIS_PROCESS", {})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DQN(gama=0.9), "DQN has no keyword gama; did you mean gamma?"),
        (lambda: QLambda(heads=2), "QLambda has no keyword heads: it takes network, "),
        (lambda: DQN(learning_starts=9), "did you mean warmup_steps?"),
        (lambda: DQN(steps=9), r"pe_agents.learn\(steps=...\)"),
        (lambda: learn("CartPole-v1", total_timesteps=5), "did you mean steps?"),
        (lambda: learn("CartPole-v1", callbacks=[3]), "callbacks must be functions"),
        (
            lambda: learn("CartPole-v1", seed=1, bindings={"Experiment.seed": 2}),
            "seed and the binding Experiment.seed set the same",
        ),
        (lambda: DQN(gamma=1.5), "^gamma must be a number from 0 to 1, not 1.5"),
        (lambda: DQN(heads=2.5), "^heads must be a whole number from 1 to"),
        (lambda: QLambda(network="mlp"), "^network must be a function, not 'mlp'"),
        (lambda: DQN("MlpPolicy", "CartPole-v1"), "takes only keywords"),
        (lambda: learn("CartPole-v1", step=5), "learn has no keyword step; did you mean steps?"),
        (lambda: learn("CartPole-v1", gamma=0.9), r"learn\(env, DQN\(gamma=...\)\)"),
        (lambda: learn("CartPole-v1", DQN), r"settings such as DQN\(\)"),
        (lambda: learn("CartPol-v1"), "did you mean CartPole-v1"),
        (lambda: learn(DQN()), "env must be a gymnasium.Env, .* not a DQN"),
        (lambda: learn(lambda: None), "must be a gymnasium.Env, not a builtins.NoneType"),
        (lambda: learn(toy_envs.Breaks), r"argument: 'raises' \(in making env\)"),
        (lambda: learn(BernoulliBandit()), "pass the class"),
        (
            lambda: learn("CartPole-v1", DQN(heads=2), bindings={"ensemble_dqn.num_heads": 3}),
            "heads and the binding ensemble_dqn.num_heads set the same",
        ),
        (
            lambda: learn("CartPole-v1", QLambda(rollout_steps=100)),
            r"rollout_steps \(100\), which must be a multiple of num_envs",
        ),
        (lambda: pe_agents.train(env=toy_envs.Match), "pe_agents.learn takes classes"),
    ],
)
def test_a_mistake_is_named_in_the_callers_words(call, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        call()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "agent",
    [
        DQN(
            network=functools.partial(networks.multi_head_network, head_units=[3]),
            **TINY | {"heads": 2, "n_step": 2},
            gamma=np.float64(0.5),
            learning_rate=0.25,
            final_epsilon=0.75,
            replay_capacity=99,
            update_every_steps=4,
            target_period_steps=12,
            quantiles=3,
            prior_scale=1.5,
            acting_rule=functools.partial(rules.upper_bound_actions, scale=0.3),
            target_rule=rules.average_actions,
            evaluation_rule=rules.upper_bound_actions,
        ),
        QLambda(
            network=networks.multi_head_network,
            batch_size=4,
            num_envs=2,
            gamma=0.5,
            lambda_=0.125,
            epochs=1,
            rollout_steps=8,
            learning_rate=0.25,
            final_epsilon=0.75,
        ),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_every_keyword_reaches_the_run_under_its_gin_name(agent):
    assert agent.chosen().keys() == agent.settings().keys()
    stored = bound(learn("CartPole-v1", agent, steps=16, bindings=SMALL, quiet=True))
    numbers = {keyword: x for keyword, x in agent.chosen().items() if not callable(x)}
    assert {keyword: stored[agent.settings()[keyword]] for keyword in numbers} == numbers
    assert stored["Experiment.environment"] == "CartPole-v1"
    assert not [name for name in stored if "python_object" in name]
    if isinstance(agent, DQN):
        assert stored["multi_head_network.head_units"] == [3]
        assert stored["acting_rule/upper_bound_actions.scale"] == 0.3
        assert stored["upper_bound_actions.scale"] != 0.3


def test_both_front_ends_train_the_same_weights(tmp_path):
    run = tiny("CartPole-v1", seed=3)
    same = {DQN.settings()[k]: x for k, x in (TINY | GREEDY | {"network": linear}).items()}
    same |= SMALL | {"Rules.acting": "@greedy_actions"}
    pe_agents.train(gin_params=same, env="CartPole-v1", steps=16, seed=3, root_dir="by_gin")
    assert helpers.weights(run.path) == helpers.weights(tmp_path / "by_gin")


def test_a_run_of_local_objects_asks_for_them_and_goes_on_with_them(forget):
    length = 3
    make_env, network = lambda: toy_envs.Counter(length), lambda *specs: linear(*specs)
    folder = tiny(make_env, network).path
    forget()
    with pytest.raises(ConfigError, match=r"^[^\n]*pe_agents.Run\(folder, network=...\)$"):
        pe_agents.evaluate(folder)
    with pytest.raises(ConfigError, match=r"pe_agents.Run\(folder, env=...\)$"):
        Run(folder, network=network).evaluate()
    with pytest.raises(ConfigError, match="takes no netwrk; did you mean network"):
        Run(folder, netwrk=network)

    run = Run(folder, env=make_env, network=network)
    before = run.policy.q_values([1.0])
    assert run.learn(steps=32, quiet=True).metrics["env_steps"].tolist() == [0, 8, 16, 24, 32]
    assert (run.policy.q_values([1.0]) != before).any()
    assert run.summary["environment"] == "Counter"
    evaluation, training = run.plot().lines
    assert evaluation.get_xydata().tolist() == [[0, 3], [16, 3], [32, 3]]
    assert set(training.get_ydata()) == {3}
    with pytest.raises(ConfigError, match="no retrun; did you mean return"):
        run.plot("retrun")

    length = 4
    with pytest.raises(ConfigError, match="trained with another env: its code, or a value"):
        tiny(make_env, network, steps=32, root_dir=folder)
    with pytest.warns(UserWarning, match="has changed since this run began"):
        assert Run(folder, make_env, network=network).evaluate()["agent"]["return"][0] == 4


def test_a_lone_callback_a_files_suffix_and_a_misspelt_option_are_understood(tmp_path):
    rows = []
    run = tiny("CartPole-v1", callbacks=rows.append)
    assert rows[-1]["env_steps"] == 16
    run.export("policy.tflite")
    assert (tmp_path / "policy.tflite").is_file()
    with pytest.raises(ConfigError, match="no keyword baseline; did you mean baselines"):
        run.evaluate(baseline=print)


def test_a_run_does_not_train_on_in_silence_once_a_value_that_it_reads_is_edited():
    length, made = 3, []

    def make_env():
        made.append(length)  # What it changes itself is no edit.
        return toy_envs.Counter(length)

    run = tiny(make_env).learn(steps=24, quiet=True)
    length = 4
    with pytest.warns(UserWarning, match="env, or a value that it reads, has changed"):
        assert run.evaluate()["agent"]["return"][0] == 4
    with pytest.raises(ConfigError, match=r"another env: .*Run\(root_dir, env=...\).learn"):
        run.learn(steps=32)
    assert run.summary["env_steps"] == 24
    with pytest.warns(UserWarning, match="has changed"):
        assert Run(run, env=make_env).learn(steps=32, quiet=True).summary["eval_return"] == 4


def test_an_id_that_is_registered_anew_trains_anew(monkeypatch):
    def trained(length):
        spec = gymnasium.envs.registration.EnvSpec(
            "Mine-v0", toy_envs.Counter, kwargs={"length": length}
        )
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return tiny(spec.id)

    first, edited, again = trained(2), trained(3), trained(2)
    assert [run.summary["eval_return"] for run in (first, edited)] == [2, 3]
    assert again.path == first.path != edited.path


SCRIPT = """
import functools, pe_agents
from tests.front_end.test_learning import tiny, toy_envs

class Own(toy_envs.Counter):
    pass

if __name__ == "__main__":
    tiny(functools.partial(Own, length=5), root_dir="run")
"""


@pytest.mark.slow
def test_the_run_of_a_script_resumes_reports_and_exports_from_the_command_line(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "script.py"], env={"PYTHONPATH": helpers.ROOT}, check=True)
    resumed = helpers.run("train", "--gin_file=run/config.gin", "--root_dir=run", "--steps=24")
    assert "changed" not in resumed.stderr
    assert [Run("run").summary[x] for x in ("env_steps", "eval_return")] == [24, 5]
    helpers.run("export", "--policy=run", "--best", "--output=best")
    assert pe_agents.load("best")([1.0]) in (0, 1)
    assert pe_agents.report([Run("run")], "report") == []

    (tmp_path / "script.py").write_text(SCRIPT.replace("    pass", "    metadata = {}"))
    flags = "--gin_file=run/config.gin", "--root_dir=run", "--steps=32"
    assert "trained with another env" in helpers.start("train", *flags).communicate()[1]
    assert Run("run").summary["env_steps"] == 24


def test_importing_the_package_loads_no_tensorflow():
    code = "import pe_agents, sys; pe_agents.DQN(); sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=helpers.ROOT).returncode == 0


def test_a_run_from_another_python_trains_on_with_a_warning(monkeypatch):
    with monkeypatch.context() as there:
        there.setattr(code_checksum, "_PYTHON", "cpython-27")
        there.setattr(objects, "_IN_THIS_PROCESS", {})
        there.setattr(edits, "_AFTER_USE", {})
        folder = tiny("CartPole-v1").path
    with pytest.raises(ConfigError, match="on another Python, so its network cannot be compared"):
        tiny("CartPole-v1", root_dir=folder)
    with pytest.warns(UserWarning, match="began on another Python"):
        Run(folder).learn(24, quiet=True)
    assert helpers.rows(folder)[-1]["env_steps"] == "24"
