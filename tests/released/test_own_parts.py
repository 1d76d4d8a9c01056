"""A backup, rule, network, replay or environment written for a release keeps working."""

import numpy as np

import pe_agents
from tests import helpers
from tests.released import own_parts

IMPORT = "import tests.released.own_parts"


def test_a_backup_rule_network_and_replay_train_resume_and_export(tmp_path):
    bindings = [
        IMPORT,
        *helpers.SMALL_GYM,
        "Experiment.backup = @HalvedBackup",
        "Experiment.network = @linear_network",
        "Experiment.replay = @ListReplay",
        "Rules.acting = @mean_actions",
        "Rules.target = @mean_actions",
        "Rules.evaluation = @mean_actions",
        "SampledBackup.n_step = 3",
    ]
    for steps, updates in [(80, 5), (120, 10)]:
        summary = pe_agents.train("swarm/gym.gin", bindings, steps=steps, root_dir=tmp_path)
        assert summary["updates"] == updates
    assert own_parts.SEEN["n_step"] == 3  # A subclass takes its base's bindings.
    outputs = helpers.serve(tmp_path / "policy", observation=np.eye(4, dtype=np.float32))
    np.testing.assert_array_equal(outputs["action"], outputs["q_values"].mean(1).argmax(1))


def test_a_subclass_of_the_ring_decides_what_a_compiled_run_learns_from(tmp_path):
    bindings = [
        IMPORT,
        "Experiment.environment = @own_bandit",
        "BernoulliBandit.horizon = 5",
        "Experiment.replay = @RewardingRing",
        "Evaluation.episodes = 2",
    ]
    summary = pe_agents.train("bandit/pe_individual.gin", bindings, steps=20, root_dir=tmp_path)
    assert summary["episodes"] == 4
    assert 990**2 < float(helpers.rows(tmp_path)[-1]["loss"]) < 1010**2
