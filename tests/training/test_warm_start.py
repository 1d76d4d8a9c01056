"""Each source is a stored run, which has only an ordered list of weights."""

import numpy as np
import pytest

from pe_agents.config.request import Request
from pe_agents.evaluation import trained
from pe_agents.training import session, warm_start
from tests import helpers

FIXTURES = helpers.ROOT / "tests/fixtures"
PRIOR, NO_PRIOR = "ensemble_dqn.prior_scale = 1", "ensemble_dqn.prior_scale = 0"


def started_from(name, *bindings):
    """The source's network, and that of its own config with `bindings` after a warm start."""
    source = FIXTURES / name
    with trained.loaded(source, []) as agent:
        theirs = agent.algorithm.network
    # Its own seed would draw the same prior anew.
    request = Request.create(source / "config.gin", bindings, seed=7, init_from=str(source))
    with session.prepared(request) as trainer:
        warm_start.apply(trainer)
        return theirs, trainer.algorithm.network


def origins(ours, theirs):
    """For each of our kernels, which of their kernels it is, if any."""
    mine, others = ([x.numpy() for x in side if "bias" not in x.name] for side in (ours, theirs))
    return [next((i for i, y in enumerate(others) if np.array_equal(x, y)), None) for x in mine]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "bindings", "learned", "prior"),
    [
        ("format2/committee", [NO_PRIOR], [0, 1, 2], []),
        ("format1/priors", [], [0, 1], [0, 1]),
        ("format2/quantiles", [NO_PRIOR], [0, 1, 2], []),
        ("format1/hosted_ring", [PRIOR], [0, 1, 2], [None] * 3),
        ("format2/committee", ["ensemble_dqn.num_heads = 2"], [0, None, None], [0, None, None]),
        (
            "format1/separate_networks",
            [PRIOR, "ensemble_dqn.num_heads = 3"],
            [0, 1, 2, 3, 0, 1],
            [None] * 6,
        ),
        (
            "format1/hosted_ring",
            ["ensemble_dqn.separate_networks = True"],
            [0, None, None] * 2,
            [],
        ),
        # The same shapes, but 2 heads of 3 quantiles are not 3 heads of 2.
        (
            "format2/quantiles_as_heads",
            ["ensemble_dqn.num_heads = 3", "quantile_network.quantiles = 2"],
            [0, None],
            [0, None],
        ),
    ],
)
def test_weights_are_matched_by_their_role(source, bindings, learned, prior):
    theirs, ours = started_from(source, *bindings)
    assert origins(ours.trainable_weights, theirs.trainable_weights) == learned
    assert origins(ours.non_trainable_weights, theirs.non_trainable_weights) == prior
    assert set(origins(ours.non_trainable_weights, theirs.trainable_weights)) <= {None}
