import shutil

import matplotlib.image
import numpy as np
import pandas as pd
import pytest

import pe_agents
from pe_agents.bandits import figures
from pe_agents.bandits.figures import q_values
from tests import helpers

BINDINGS = ["Evaluation.episodes = 10", "Evaluation.every_steps = 4_000"]


def test_equation_5_by_hand():
    informed = q_values.informed_q_values(np.array([[0.75, 0.25]]), np.array([3, 1]), gamma=0.5)
    np.testing.assert_allclose(informed, [[[0.875, -0.125], [0.5, -0.5]]])


@pytest.mark.slow
def test_the_three_figures_come_from_runs(tmp_path):
    runs, output = tmp_path / "runs", tmp_path / "figures"
    files = ["bandit/pe_pooling.gin", "bandit/generalization.gin"]
    for seed, rate in enumerate([0.0, 1e-3]):  # Only the second learns.
        bindings = [*BINDINGS, f"Adam.learning_rate = {rate}"]
        pe_agents.train(
            files, bindings, steps=12_000, seed=seed, name="A", root_dir=runs / f"{seed}"
        )

    printed = helpers.run("figures", runs, "--figure=4", f"--output={output}").stdout
    assert "| Agent | 8 episodes | 24 episodes | 80 episodes |" in printed
    last = [float(helpers.rows(runs / seed)[-1]["eval_best_arm_share"]) for seed in "01"]
    assert printed.splitlines()[2].split(" | ")[-1].startswith(f"{np.mean(last):.2f} (")
    assert pd.read_csv(output / "figure4.csv")["value"].iloc[-1] == pytest.approx(np.mean(last))

    assert "A, seed 1 (best)" in figures.draw(5, [runs], output, games=4)
    curves = pd.read_csv(output / "figure5.csv").query("shown").groupby("agent")["score"]
    assert list(curves.groups) == ["A", "Thompson", "UCB1"]
    assert 0.6 < curves.mean()["UCB1"] < 1

    # An equivariant network cannot tell untried arms apart.
    assert figures.draw(6, [runs / "1"], output, games=2).endswith("| 0.00 |")
    assert len(pd.read_csv(output / "figure6.csv")) == 200 * 10
    # Figure 4 has the one agent, and figure 5 two baselines beside it.
    assert [pixels > 500 for pixels in helpers.colours(output / "figure4.png")] == [
        True,
        False,
        False,
    ]
    assert min(helpers.colours(output / "figure5.png")) > 500
    picture = matplotlib.image.imread(output / "figure6.png")[..., :3]
    assert (np.ptp(picture, axis=-1) > 0.2).mean() > 0.01  # Axes and text are grey.

    shutil.copytree(helpers.ROOT / "tests/fixtures/format1", runs / "others")
    with pytest.raises(pe_agents.ConfigError, match=r"eval_best_arm_share|different tasks"):
        figures.draw(5, [runs], output, games=4)
