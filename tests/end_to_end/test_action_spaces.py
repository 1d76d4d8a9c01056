"""Several choices at once, and pairs: from training to each kind of export."""

import dataclasses
import functools

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from gymnasium import spaces
from tf_agents.trajectories import PolicyStep, Transition

import networks
import pe_agents
from pe_agents import envs
from pe_agents.agents.joint_actions import JointActions
from pe_agents.envs.spaces import action_spec
from pe_agents.errors import EnvironmentFault
from pe_agents.evaluation import baselines
from pe_agents.runtime.actions import ActionLayout
from tests import toy_envs

PPO = pe_agents.PPO(num_envs=16, rollout_steps=128, batch_size=64, learning_rate=3e-3)
DQN = pe_agents.DQN(warmup_steps=100, batch_size=32, learning_rate=5e-3)
Q_LAMBDA = pe_agents.QLambda(num_envs=16, rollout_steps=64, batch_size=32, learning_rate=5e-3)
ECHO = "tests.toy_envs:Echo-v0"


def test_a_mask_may_come_flat_or_choice_by_choice():
    layout, flat = ActionLayout([2, 3]), [True, False, False, True, True]
    for mask in (flat, np.int8(flat), ([1, 0], np.array([0, 1, 1]))):
        assert layout.check_mask(mask).tolist() == flat
        assert layout.check_mask([mask] * 2, batch=(2,)).tolist() == [flat] * 2
    assert ActionLayout([2, 2]).check_mask(np.eye(2)).tolist() == [1, 0, 0, 1]
    with pytest.raises(EnvironmentFault, match="no option in choice 1"):
        layout.check_mask([1, 1, 0, 0, 0])
    with pytest.raises(EnvironmentFault, match="must be 4 zeros and ones: one for each option"):
        ActionLayout.of(spaces.MultiBinary(2)).check_mask([1, 0])


def test_joint_actions_are_numbered_as_numpy_does():
    joint = JointActions(action_spec(spaces.MultiDiscrete([[2, 3], [1, 4]]), "env"))
    actions = joint.action(tf.range(24, dtype=tf.int64)).numpy()
    assert np.array_equal(actions.reshape(24, 4).T, np.unravel_index(range(24), [2, 3, 1, 4]))
    steps = Transition((), PolicyStep(actions), ())
    assert joint.numbered(steps).action_step.action.numpy().tolist() == list(range(24))


def test_a_baseline_plays_the_environments_own_options_and_no_forbidden_one():
    env = envs.Gymnasium(ECHO.partition(":")[2], 2, kwargs={"masked": True})
    env.restart(0)
    env.use_action_masks()

    def score(function):
        return baselines.evaluator("rule", function, env, 20, 0, False)()["return"].mean()

    assert score(lambda seen: seen[:, 0] + [5, -1]) == 1
    for action in ([5, -1], [6], [6, 2], [6, 0.5], "ab"):
        with pytest.raises(pe_agents.RunError, match="cannot be played"):
            score(lambda _, action=action: action)


def test_with_no_algorithm_the_actions_decide():
    kwargs = {"Gymnasium.kwargs": {"space": "MultiBinary(13)"}}
    described = pe_agents.dry_run(gin_params=kwargs, env=ECHO)
    assert "Experiment.agent = @ppo" in described
    assert "13 choices at once, with 26 options" in described
    with pytest.raises(pe_agents.ConfigError, match="over 4,096: use PPO"):
        pe_agents.dry_run("default.gin", kwargs, env=ECHO)
    with pytest.raises(pe_agents.ConfigError, match="continuous actions"):
        pe_agents.learn("Pendulum-v1")


@pytest.mark.parametrize(
    ("config", "space", "message"),
    [
        ("sets/gym.gin", "MultiBinary(2)", "needs PPO"),
        ("sets/ppo.gin", "MultiDiscrete([2, 4])", r"all of one size, but the sizes are \[2 4\]"),
    ],
)
def test_choose_for_is_refused_where_it_would_be_misread(config, space, message):
    bindings = {"Gymnasium.kwargs": {"space": space}, "set_network.choose_for": "observation"}
    with pytest.raises(pe_agents.ConfigError, match=message):
        pe_agents.dry_run(config, bindings, env=ECHO)


def exported_actions(run, folder, **inputs):
    """Writing a file checks it against the SavedModel."""
    run.export(folder / "policy.tflite")
    run.export(folder / "policy.onnx")
    return onnxruntime.InferenceSession(folder / "policy.onnx").run(["action"], inputs)[0]


@pytest.mark.parametrize("config", ["sets/gym.gin", "sets/ppo.gin"])
def test_choose_from_is_refused_for_several_choices(config):
    with pytest.raises(pe_agents.ConfigError, match="choose_for, and not choose_from"):
        pe_agents.dry_run(config, {"set_network.choose_from": "observation"}, env=ECHO)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "space", "masked"),
    [
        (None, "MultiDiscrete([2, 3], start=[5, -1])", True),
        (PPO, "MultiBinary([2, 2])", False),
        (DQN, "MultiDiscrete([2, 3], start=[5, -1])", True),
        (Q_LAMBDA, "MultiBinary(2)", True),
    ],
    ids=["default", "ppo", "dqn", "q_lambda"],
)
def test_several_choices_are_learned_and_exported(agent, space, masked, tmp_path, capsys):
    make = functools.partial(toy_envs.Echo, space, masked)
    run = pe_agents.learn(make, agent, steps=3_072 if agent else 12_288, root_dir=tmp_path / "run")
    assert ("Algorithm: PPO, since the action is 2" in capsys.readouterr().out) == (agent is None)
    assert run.summary["eval_return"] == 1
    seen, _ = (env := make()).reset(seed=3)
    masks = {"action_mask": env.action_masks()} if masked else {}
    assert env.step(action := run.policy(seen, **masks))[1] == 1
    inputs = {name: x[None] for name, x in {"observation": seen, **masks}.items()}
    assert np.array_equal(exported_actions(run, tmp_path, **inputs), [action])


@pytest.mark.slow
def test_one_policy_chooses_for_any_number_of_elements(tmp_path):
    bindings = {"set_network.choose_for": "observation", "Schedule.update_every_steps": 256}
    bindings |= {"set_network.padding_value": -1, "Schedule.batch_size": 64}
    bindings["Gymnasium.kwargs"] = {"space": "MultiDiscrete([3, 3], start=[1, 1])", "masked": True}
    folder = tmp_path / "run"
    pe_agents.train("sets/ppo.gin", bindings, env=ECHO, steps=6_144, root_dir=folder)
    run, env = (
        pe_agents.Run(folder),
        toy_envs.Echo(f"MultiDiscrete({[3] * 7}, start={[1] * 7})", True),
    )
    seen, _ = env.reset(seed=0)
    assert env.step(action := run.policy(seen, env.masks))[1] == 1
    assert run.policy.logits(seen, env.masks).shape == (21,)
    inputs = {"observation": seen[None], "action_mask": env.action_masks()[None]}
    assert np.array_equal(exported_actions(run, tmp_path, **inputs), [action])
    assert run.policy([[-1], [-1]], [0, 1, 1, 1, 1, 1]).tolist() == [2, 1]
    with pytest.raises(pe_agents.ConfigError, match="no q_values, but logits"):
        run.policy.q_values(seen, env.masks)


@pytest.mark.slow
@pytest.mark.parametrize("agent", [PPO, DQN, Q_LAMBDA], ids=["ppo", "dqn", "q_lambda"])
def test_pairs_are_learned_and_exported_for_any_two_sizes(agent, tmp_path):
    network = functools.partial(networks.set_network, choose_from=["jobs", "crews"], units=16)
    agent = dataclasses.replace(agent, network=network)
    run = pe_agents.learn(toy_envs.NearestPair, agent, steps=4_096, root_dir=tmp_path / "run")
    env, rewards = toy_envs.NearestPair(first=4, second=5), []
    for seed in range(50):
        seen, _ = env.reset(seed=seed)
        rewards.append(env.step(action := run.policy(seen))[1])
    assert np.mean(rewards) > -0.2  # Chance has -0.5.
    inputs = {k: x[None].astype(np.uint8 if "mask" in k else np.float32) for k, x in seen.items()}
    assert exported_actions(run, tmp_path, **inputs) == [action]
    with pytest.raises(pe_agents.ConfigError, match=r"have \(4, 5\) elements, but distances has"):
        run.policy(seen | {"distances": seen["distances"].T})
