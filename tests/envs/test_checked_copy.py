"""Whatever an environment returns, a run is right or stops with the cause, in either mode."""

import json
import multiprocessing
import random
import re
import time

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

import pe_agents
from pe_agents import ConfigError, RunError, envs
from pe_agents.envs import global_generators
from pe_agents.evaluation import trained
from tests import helpers, toy_envs

both_modes = pytest.mark.parametrize("asynchronous", [False, True])


class Simulated(toy_envs.Counter):
    """Has a process of its own."""

    def __init__(self):
        super().__init__()
        self.simulator = multiprocessing.Process(target=time.sleep, args=[60])
        self.simulator.start()

    def close(self):
        self.simulator.terminate()
        self.simulator.join()


class Uneven(toy_envs.Counter):
    def __init__(self):
        super().__init__()
        self.observation_space = gymnasium.spaces.Box(0, np.random.uniform(50, 99), [1])


gymnasium.register("Simulated-v0", Simulated)
gymnasium.register("Uneven-v0", Uneven)


def play(env_id, asynchronous, steps=4, **kwargs):
    np.random.seed(0)
    env = envs.Gymnasium(env_id, 3, kwargs=kwargs, asynchronous=asynchronous)
    try:
        env.restart(0)
        return np.stack([env.advance([0] * 3).outcome.observation for _ in range(steps)])
    finally:
        env.close()


@both_modes
@pytest.mark.parametrize(
    ("space", "values", "message"),
    [
        ("Discrete(3)", [0, 5], r"observation 5, which is outside its space, Discrete\(3\)"),
        ("MultiDiscrete([2, 9])", [[0, 0], [2, 0]], r"\[2 0\], which is outside"),
        ("Box(0, 255, [2], uint8)", [[0, 0], [0.75, 257]], r"0.75 257.*outside its space, Box"),
        ("Box(0, 1, [2])", [[0, 0], 0.5], r"shape of \(\), unlike its space"),
        ("Box(0, 1, [1])", [[np.nan], [0]], "NaN or infinite observation"),
    ],
)
def test_what_a_network_would_misread_is_named(space, values, message, asynchronous):
    with pytest.raises(RunError, match=message):
        play("Scripted-v0", asynchronous, space=space, values=values)


@both_modes
def test_an_amount_beyond_its_bounds_is_read_as_it_is(asynchronous):
    seen = play("Scripted-v0", asynchronous, space="Box(0, 1, [1])", values=[[0], [7]])
    assert (seen == 7).all()


def test_a_dry_run_finds_a_category_outside_its_space():
    with pytest.raises(ConfigError, match="observation 5, which is outside"):
        pe_agents.dry_run(
            helpers.TINY_FILES,
            [*helpers.TINY, "Gymnasium.kwargs = {'values': [0, 1, 5]}"],
            env="tests.toy_envs:Scripted-v0",
        )


def test_global_generators_and_any_info_give_the_same_in_both_modes():
    one_process, many = (play("Unruly-v0", asynchronous, 9) for asynchronous in (False, True))
    np.testing.assert_array_equal(one_process, many)
    assert len(np.unique(many)) == 3 + 2 * 3 * 9  # No copy draws like another.


@both_modes
@pytest.mark.parametrize(("what", "cause"), [("reset", "no more levels"), ("exit", "SystemExit")])
def test_a_later_fault_keeps_its_line(what, cause, asynchronous):
    with pytest.raises(RunError, match=rf"Mishap-v0 fails with .*{cause}.* toy_envs.py:\d+"):
        play("Mishap-v0", asynchronous, 9, what=what)


def test_a_copy_in_a_process_may_start_a_process():
    assert play("Simulated-v0", asynchronous=True)[:, 0, 0].tolist() == [1, 2, 3, 4]


@both_modes
def test_copies_whose_bounds_differ_are_refused(asynchronous):
    with pytest.raises(RunError, match=r"different observation_spaces, Box.* and Box.*declare one"):
        play("Uneven-v0", asynchronous)


def test_a_screen_too_small_for_the_network_is_named():
    with pytest.raises(ConfigError, match=r"too small.*Atari\.screen_size"):
        small = ["Atari.screen_size = 8", "Experiment.num_envs = 1"]
        pe_agents.dry_run("swarm/atari_cpu.gin", small, env="ALE/Pong-v5")


def test_a_worker_that_dies_is_named():
    with pytest.raises(RunError, match="a process of the environment has ended"):
        play("Mishap-v0", True, 9, what="vanish")


def test_a_nan_reward_in_evaluation_alone_stops_the_run(tmp_path):
    bindings = ["Gymnasium.kwargs = {'nan_after': 20}", "Gymnasium.max_episode_steps = 30"]
    with pytest.raises(RunError, match="NaN or infinite reward in evaluation"):
        helpers.tiny(tmp_path, *bindings, env="Counter-v0")
    json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"space": "Box(1.7e9, 1.7e9 + 1000, [1], float64)"}, "float32 cannot tell apart"),
        ({"space": "Discrete(10**7)"}, "categories of 'observation' must be .* to 1,000,000"),
        ({"actions": 10**7}, "number of actions must be .* to 100,000"),
    ],
)
def test_spaces_that_cannot_work_are_refused(kwargs, message):
    with pytest.raises(ConfigError, match=message):
        envs.Gymnasium("Scripted-v0", kwargs=kwargs)


def test_a_module_may_have_gin_names_beside_its_environment(tmp_path, monkeypatch):
    (tmp_path / "own_names.py").write_text(
        "import gin, gymnasium\n"
        "from tests.toy_envs import Counter\n"
        "@gin.configurable\n"
        "def own_counter(length=1):\n"
        "    return Counter(length)\n"
        "gymnasium.register('OwnNames-v0', own_counter)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    summary = helpers.tiny(tmp_path / "run", "own_counter.length = 5", env="own_names:OwnNames-v0")
    assert summary["eval_return"] == 5


def test_normalising_statistics_belong_to_the_policy(tmp_path):
    bindings = [
        "Gymnasium.wrappers = ['gymnasium.wrappers.NormalizeObservation']",
        "Gymnasium.asynchronous = True",
        "SGD.learning_rate = 0.3",
        "Schedule.update_every_steps = 2",
        "Evaluation.episodes = 16",
    ]
    assert helpers.tiny(tmp_path, *bindings, env="FarOff-v0", steps=160)["eval_return"] == 1
    helpers.tiny(tmp_path, *bindings, env="FarOff-v0", steps=162)
    mean, _, count = tf.saved_model.load(str(tmp_path / "policy")).observation_statistics.numpy()
    assert mean == pytest.approx(500.5, abs=0.15)
    assert count > 160  # Each copy sees two observations in an episode.
    assert pe_agents.evaluate(tmp_path)["agent"]["return"].tolist() == [1] * 16
    served = helpers.serve(tmp_path / "policy", observation=np.float32([[500], [501]]))
    assert served["action"].tolist() == [0, 1]


def draw_space(rng, depth=0):
    """As text, for `Scripted`."""
    start = int(rng.choice([0, -3, 10**10]))
    shape = [[], [3], [2, 3], [6, 6, 2], [2, 7, 7]][rng.integers(5)]
    dtype = str(rng.choice(["float32", "float64", "float16", "uint8", "int8", "int64", "bool_"]))
    low, high = [(0, 1), (0, 100), (-5, 5), ("-inf", "inf"), (1.7e9, 1.7e9 + 1e3)][
        rng.integers(5 if dtype == "float64" else 1 + 2 * (dtype[0] in "fi"))
    ]
    kinds = [
        *[f"Box({low}, {high}, {shape}, {dtype})"] * 3,
        f"Discrete(4, start={start})",
        f"MultiDiscrete([2, 3], start=[{start}, 1])",
        f"MultiBinary({shape or 1})",
    ]
    if depth == 2 or rng.random() < 0.3 + 0.5 * depth:
        return kinds[rng.integers(len(kinds))]
    keys = rng.choice(["a", "A", "a_1", "observation", "q_values", "name", "my key"], 3, False)
    parts = [draw_space(rng, depth + 1) for _ in keys]
    entries = ", ".join(f"{str(key)!r}: {part}" for key, part in zip(keys, parts, strict=True))
    return f"Dict({{{entries}}})" if rng.random() < 0.7 else f"Tuple([{', '.join(parts)}])"


@pytest.mark.parametrize("seed", range(10))
def test_any_space_is_played_by_its_export_or_refused_before_training(seed, tmp_path):
    kwargs = {"space": draw_space(np.random.default_rng(seed)), "values": [None] * 3, "actions": 5}
    bindings = [f"Gymnasium.kwargs = {kwargs}", f"Gymnasium.asynchronous = {seed % 2 == 1}"]
    try:
        helpers.tiny(tmp_path / "run", *bindings, env="Scripted-v0")
    except ConfigError as error:
        assert "\n" not in str(error)
        assert re.search("float32 cannot tell|cannot name an export's|share a name", str(error))
        assert not (tmp_path / "run").exists()
        return
    with trained.loaded(tmp_path / "run", ()) as agent:
        env = agent.envs.for_evaluation(8)
        seen = env.restart(0).observation
        action, q_values = agent.policy(env).decide(tf.nest.map_structure(tf.constant, seen))
    inputs = seen if isinstance(seen, dict) else {"observation": seen}
    served = helpers.serve(tmp_path / "run/policy", **inputs)
    np.testing.assert_array_equal(served["action"], action)
    np.testing.assert_allclose(served["q_values"], q_values, atol=0.02)


def test_a_copy_that_seeds_random_draws_what_it_would_alone():
    own, seen = global_generators.OwnGenerators(0), []
    with global_generators.kept():
        with own:
            random.seed(5)
        for step in range(1_000):
            with own:
                seen += [random.random() for _ in range(step % 3)]
    alone = random.Random(5)
    assert seen == [alone.random() for _ in seen]
