"""Schedules for n and γ, and resets, which share the run's clock."""

import numpy as np
import pytest
import tensorflow as tf

import pe_agents
from networks import keras
from pe_agents.agents.annealing import Annealing
from pe_agents.agents.resets import Resets
from pe_agents.replay.interface import Horizon
from pe_agents.runtime import clock, xla
from tests import helpers

BOTH = ["ensemble_dqn.annealing = @Annealing", "Annealing.share = 0.5", "ensemble_dqn.resets = 1"]


@pytest.mark.parametrize(
    ("progress", "n_step", "gamma"), [(0, 16, 0.9), (0.25, 4, 0.99), (0.5, 1, 0.999), (1, 1, 0.999)]
)
def test_the_horizon_moves_geometrically_and_then_stays(progress, n_step, gamma):
    horizon = Annealing(16, 0.9, share=0.5).horizon(
        Horizon(1, 0.999), tf.constant(progress, "float32")
    )
    assert (int(horizon.n_step), float(horizon.gamma)) == (n_step, pytest.approx(gamma))


def test_the_discount_may_end_at_one():
    gammas = Annealing(share=0.5).horizon(Horizon(1, 1), tf.linspace(0.0, 0.5, 5)).gamma.numpy()
    assert (np.diff(gammas) > 0).all()
    assert gammas[-1] == 1


@pytest.mark.parametrize("on_gpu", [False, True])
def test_each_reset_comes_once_and_takes_convolutions_only_halfway(on_gpu, monkeypatch):
    monkeypatch.setattr(xla, "branches_wait", lambda: on_gpu)
    torso = keras.Sequential([keras.layers.Conv2D(1, 1, kernel_initializer="ones", use_bias=False)])
    network = keras.Sequential(
        [keras.Input([1, 1, 1]), torso, keras.layers.Dense(1, None, False, "ones")]
    )
    resets, seen = Resets(2, network), {}
    with clock.Clock(planned_steps=100, warmup_steps=10).running() as run:
        for step in (0, 39, 41, 69, 71, 100, 200):
            run.steps.assign(step)
            network.set_weights([np.full_like(x, 5) for x in network.get_weights()])
            resets.apply_if_due([network, network])
            seen[step] = [x.item() for x in network.get_weights()]
    assert {step: x for step, x in seen.items() if x != [5, 5]} == {41: [3, 1], 71: [3, 1]}


def test_a_run_that_is_made_longer_has_the_resets_of_its_new_length():
    network = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, None, False, "ones")])
    resets, seen = Resets(1, network), []
    with clock.Clock(100).running() as run:
        for step, planned in (100, 100), (101, 400), (200, 400):
            run.steps.assign(step)
            run.planned_steps.assign(planned)
            network.set_weights([np.full([1, 1], 5)])
            resets.apply_if_due([network])
            seen.append(network.get_weights()[0].item())
    assert seen == [1, 5, 1]


def test_a_run_anneals_after_each_reset_and_resumes_exactly(tmp_path):
    bindings = [*BOTH, "Experiment.planned_steps = 72", "ensemble_dqn.moving_average = True"]
    for name, stops in (("whole", [72]), ("broken", [48, 72])):
        for steps in stops:
            options = {"env": "DeepSea-5", "steps": steps, "root_dir": tmp_path / name}
            pe_agents.train(helpers.TINY_FILES, helpers.TINY + bindings, **options)
    assert helpers.weights(tmp_path / "whole") == helpers.weights(tmp_path / "broken")
    logged = [float(row["n_step"]) for row in helpers.rows(tmp_path / "whole")]
    assert logged == [10, 10, 3, 1, 1, 10, 3, 1, 1, 1]  # Every 8 steps, after a warm-up of 8.


def test_a_warm_start_is_what_a_reset_returns_to(tmp_path):
    helpers.tiny(tmp_path / "first")
    frozen = ["SGD.learning_rate = 0", "ensemble_dqn.resets = 1"]
    helpers.tiny(tmp_path / "second", *frozen, seed=1, init_from=tmp_path / "first")
    observation = np.float32([0.1, 0.2, 0.1, 0.4])[None]
    first, second = (
        helpers.serve(tmp_path / x / "policy", observation=observation) for x in ("first", "second")
    )
    np.testing.assert_allclose(first["q_values"], second["q_values"])


def test_a_backup_with_its_own_rewards_cannot_be_annealed():
    with pytest.raises(pe_agents.ConfigError, match="annealing=None"):
        pe_agents.dry_run("bandit/tuned.gin", BOTH)
