"""A breach of the contract is named, and never costs a run."""

import gin
import numpy as np
import pytest

import pe_agents
from pe_agents.agents.dqn import ensemble_dqn

BREACHES = {
    "state": lambda algorithm: lambda: {"visits": np.zeros(3)},
    "policy": lambda algorithm: lambda *_: algorithm.collect_policy,
    "update": lambda algorithm: lambda: {"td_loss": 0.0},
}


@gin.configurable
def breaching(setup, member):
    algorithm = ensemble_dqn(setup, num_heads=1)
    setattr(algorithm, member, BREACHES[member](algorithm))
    return algorithm


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("state", "state 'visits' holds a ndarray"),
        ("policy", "must be an ExportablePolicy, not CollectPolicy"),
        (
            "update",
            r"returns \['td_loss'\], but its statistic_names are "
            r"\['loss', 'mean_q', 'gradient_norm'\]",
        ),
    ],
)
def test_a_breach_is_refused(member, message):
    bindings = ["Experiment.agent = @breaching", f"breaching.member = {member!r}"]
    with pytest.raises(pe_agents.ConfigError, match=message):
        pe_agents.dry_run("bandit/pe_individual.gin", bindings)
