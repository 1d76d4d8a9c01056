"""Prioritised replay in a whole algorithm. The replays' own part is in their contract test."""

import numpy as np
import pytest

import pe_agents
from pe_agents.agents.dqn import DQN
from pe_agents.agents.stock_dqn import StockDQN
from pe_agents.replay import Prioritization
from tests import helpers
from tests.agents.test_agents import SQUARED, batch, load_tables, make_setup

PRIORITIZED = "agents/prioritized.gin"


def without_errors(*arguments):
    return SQUARED(*arguments)._replace(td_errors=None)


vars(without_errors).update(gamma=0.5, n_step=1, sum_over_batch=False)


@pytest.mark.parametrize(
    ("factory", "backup", "masks", "losses", "errors"),
    [
        # The swarm's two heads have TD errors of 4 and 1.
        (DQN, SQUARED, [[1, 1], [0, 1]], [17, 1], [2.5, 1]),
        (DQN, without_errors, [[1, 1], [0, 1]], [17, 1], [2.5, 1]),
        (StockDQN, SQUARED, [[1], [1]], [16, 16], [4, 4]),
    ],
)
def test_weighted_losses_and_new_priorities_by_hand(factory, backup, masks, losses, errors):
    settings = Prioritization(initial_importance_exponent=0, anneal_steps=10, min_priority=0.25)
    heads = {"num_heads": 2} if factory is DQN else {}
    algorithm = factory(make_setup(backup=backup, prioritization=settings), **heads)
    load_tables(algorithm.collect_policy)
    algorithm.count_remote_steps(5)
    assert algorithm.schedules()["importance_exponent"] == 0.5

    statistics, priorities = algorithm.learn(batch(masks), np.float32([0.4, 0.1]))
    assert float(statistics["loss"]) == pytest.approx((losses[0] / 2 + losses[1]) / 2)
    np.testing.assert_allclose(priorities, np.add(errors, 0.25))


@pytest.mark.usefixtures("shared_programs")
def test_a_compiled_swarm_resumes_with_its_priorities(tmp_path):
    def train(folder, steps):
        bindings = ["ensemble_dqn.num_heads = 3", "Experiment.replay_capacity = 50"]
        bindings += [
            "Schedule.batch_size = 8",
            "Logging.every_steps = 100",
            "Experiment.planned_steps = 200",
        ]
        files = ["swarm/deep_sea.gin", PRIORITIZED]
        pe_agents.train(files, bindings, steps=steps, root_dir=tmp_path / folder)
        return helpers.tensors(max((tmp_path / folder).glob("checkpoints/*")) / "replay/ring")

    train("halves", 100)
    ring = train("halves", 200)
    assert ring == train("whole", 200)
    assert helpers.weights(tmp_path / "halves") == helpers.weights(tmp_path / "whole")
    leaves = np.frombuffer(ring["priorities/0/.ATTRIBUTES/VARIABLE_VALUE"], np.float32)
    assert np.count_nonzero(leaves) == 50
    assert len(set(leaves)) > 10


@pytest.mark.parametrize(
    ("files", "bindings", "message"),
    [
        (["ab_test/tuned.gin"], [], "cannot use Experiment.prioritization"),
        (["swarm/gym.gin"], ["Prioritization.priority_exponent = -1"], "from 0 to 1"),
        (
            ["swarm/gym.gin"],
            ["import tests.toy_parts", "Experiment.replay = @UniformReplay"],
            "UniformReplay cannot",
        ),
    ],
)
def test_what_would_stay_uniform_is_refused(files, bindings, message):
    with pytest.raises(pe_agents.ConfigError, match=message):
        pe_agents.dry_run([*files, PRIORITIZED], bindings)
