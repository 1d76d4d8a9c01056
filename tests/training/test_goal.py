import numpy as np
import pytest

import pe_agents
from pe_agents.drivers.interface import Chunk
from pe_agents.envs import DeepSea
from pe_agents.runs.folder import RunFolder
from pe_agents.training.progress import Progress
from tests import helpers

SMALL = ["Logging.every_steps = 300", "Evaluation.every_steps = 300"]


@pytest.mark.parametrize("chunks", [1, 4, 24])
@pytest.mark.parametrize(("found", "solved"), [([10], None), ([10, 20, 22], 22), ([9], 9)])
def test_bsuites_rule_whatever_the_chunks(found, solved, chunks):
    progress, treasure = Progress(), np.isin(np.arange(1, 25), found)[:, None] * 1.0
    for part in np.split(treasure, chunks):
        totals, loss = {"return": part, "treasure": part}, {"loss": np.zeros(len(part))}
        progress.record(Chunk(np.ones_like(part, bool), totals, loss), 0, DeepSea.goal)
    assert progress.episodes_to_solve == solved


@pytest.mark.usefixtures("shared_programs")
def test_a_run_stops_once_solved_and_can_go_on(tmp_path):
    def train(*bindings):
        bindings = [*SMALL, *bindings]
        return pe_agents.train("swarm/deep_sea.gin", bindings, env="DeepSea-10", root_dir=tmp_path)

    solved = train()
    treasure = np.float64([row["treasure"] for row in helpers.rows(tmp_path, "episodes.csv")])
    bad_share = np.cumsum(1 - treasure) / np.arange(1, len(treasure) + 1)
    assert solved["episodes_to_solve"] == np.argmax(bad_share < 0.9) + 1 < 2**10
    assert 0 <= solved["episodes"] - solved["episodes_to_solve"] < 30
    assert train() == solved

    limit = solved["episodes"] + 90
    longer = train("Experiment.stop_when_solved = False", f"Experiment.episodes = {limit}")
    assert (longer["episodes"], longer["episodes_to_solve"]) == (limit, solved["episodes_to_solve"])
    assert (solved["ended_by"], longer["ended_by"]) == ("stop_when_solved", "episodes")
    # New games have the run's own action map.
    assert pe_agents.evaluate(tmp_path, seed=5)["agent"]["return"] == pytest.approx([0.99])

    RunFolder(tmp_path).write_summary(longer | {"finished": False})
    with pytest.raises(pe_agents.ConfigError, match=r"met the new Experiment\.stop_when_solved"):
        train()


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("Experiment.stop_when_solved = True", "CartPole-v1 has no goal"),
        ("Experiment.stop_when_solved = 'False'", "True or False"),
        ("ensemble_dqn.separate_networks = 'False'", "True or False"),
    ],
)
def test_what_would_not_do_as_it_says_is_refused(binding, message):
    with pytest.raises(pe_agents.ConfigError, match=message):
        pe_agents.dry_run("swarm/gym.gin", binding)
