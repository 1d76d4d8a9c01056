"""The bonus for rare states."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import pe_agents
from pe_agents.agents.novelty import Novelty
from pe_agents.config.request import Request
from pe_agents.runtime.clock import Clock
from pe_agents.training import session

SPEC = {"place": tf.TensorSpec([2]), "has_key": tf.TensorSpec([], tf.int64)}
PLACES = np.random.default_rng(0).normal(size=[96, 2]).astype(np.float32)


def bonuses(novelty, places, has_key=0, env_steps=0):
    observations = {"place": places, "has_key": np.full(len(places), has_key)}
    with Clock(1_000).running():
        return novelty(observations, tf.constant(env_steps)).numpy()


def test_a_bonus_falls_with_the_root_of_the_visits_and_is_gone_at_half_time():
    novelty, one_place = Novelty(SPEC, 4, replays=32), np.zeros([96, 2], np.float32)
    assert bonuses(novelty, one_place) == pytest.approx(4 / np.sqrt(1 + 3))
    assert bonuses(novelty, one_place, env_steps=250) == pytest.approx(2 / np.sqrt(1 + 6))
    assert not bonuses(novelty, one_place, env_steps=500).any()


def test_a_far_place_is_new_and_so_is_a_change_in_what_was_constant():
    novelty = Novelty(SPEC, 1, 32)
    for _ in range(100):
        familiar = bonuses(novelty, PLACES)
    assert familiar.max() < 0.5
    assert bonuses(novelty, PLACES + 30).min() > 0.9
    assert bonuses(novelty, PLACES, has_key=1).min() > 0.9


def test_it_is_the_same_in_any_units():
    plain = bonuses(Novelty(SPEC, 1, 32), PLACES)
    assert plain.std() > 0
    other = (PLACES + np.float32([3, -8])) * np.float32([1e-4, 1e4])
    np.testing.assert_array_equal(bonuses(Novelty(SPEC, 1, 32), other), plain)


@pytest.mark.parametrize(("batch_size", "every"), [(16, 8), (16, 2), (64, 8)])
def test_a_visit_counts_once_however_often_it_is_replayed(batch_size, every):
    bindings = [f"Schedule.batch_size = {batch_size}", f"Schedule.update_every_steps = {every}"]
    bindings += ["Experiment.jit_compile = False"]
    with session.prepared(Request.create("default.gin", bindings, env="CartPole-v1")) as run:
        novelty, steps = run.algorithm.state()["novelty"], 24
        for _ in range(steps // every):
            bonus = novelty(np.zeros([batch_size, 4], np.float32), tf.constant(0))
    assert bonus.numpy() == pytest.approx(0.2 / np.sqrt(1 + steps))


@pytest.mark.slow
def test_the_default_agent_reaches_mountain_cars_flag_which_it_misses_without(tmp_path):
    def flags_reached(name, bindings):
        bindings |= {"Evaluation.episodes": 1, "Experiment.planned_steps": 120_000}
        options = {"env": "MountainCar-v0", "steps": 40_000, "root_dir": tmp_path / name}
        pe_agents.train("default.gin", bindings, quiet=True, **options)
        return (pd.read_csv(tmp_path / name / "episodes.csv")["length"] < 200).sum()

    without = flags_reached("without", {"ensemble_dqn.novelty_bonus": 0})
    assert flags_reached("with", {}) > without + 10
