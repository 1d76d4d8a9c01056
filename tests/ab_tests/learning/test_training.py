import numpy as np

import pe_agents
from tests import helpers

SMALL = [
    "AbTest.num_arms = [3, 8]",
    "AbTest.num_batches = 20",
    "Rollouts.steps = 5",
    "Rollouts.widths = [8]",
    "Schedule.warmup_steps = 640",
]


def test_a_short_run_learns_and_exports_shares(tmp_path):
    pe_agents.train("ab_test/tuned.gin", SMALL, steps=19_200, root_dir=tmp_path)
    before, after = (float(helpers.rows(tmp_path)[i]["eval_regret"]) for i in (0, -1))
    assert after < before - 0.3

    inputs = {"trials": [[500, 500, 500, -1]], "successes": [[20, 9, 20, -1]]}
    inputs |= {"remaining": [3000], "batch": [1000]}
    served = helpers.serve(tmp_path / "policy", **{k: np.float32(x) for k, x in inputs.items()})
    ((first, second, third, padding),) = served["shares"]
    np.testing.assert_allclose([first, first + second + third, padding], [third, 1, 0], atol=1e-5)
    assert second < first
