import ast
import re

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy import stats

import pe_agents
from benchmarks import atari_100k
from pe_agents import zoo
from pe_agents.ab_tests import learned
from pe_agents.config import gin_text
from tests import helpers

PAPER = {"pe_pooling": 0.812, "pe_individual": 0.788, "pe_attention": 0.672, "vanilla": 0.546}
ATARI_100K = [
    f"{x}_100k" for x in ("breakout", "freeway", "kung_fu_master", "qbert", "road_runner")
]


def test_the_models_are_listed_with_their_scores_and_are_small():
    listing = helpers.run("zoo").stdout
    assert set(zoo.models()) == {
        "ab_test",
        "bandit",
        "bin_packing",
        "bin_packing_weibull",
        "job_shop",
        "pong",
        *PAPER,
        *ATARI_100K,
    }
    entries = dict(entry.split(":", 1) for entry in re.split(r"\n(?=\w)", listing))
    for name, score in PAPER.items():  # Which `test_the_papers_agents_reach_their_scores` measures.
        assert f"{score}" in entries[name]
    sizes = {}
    for name in zoo.models():
        files = re.findall(r"--gin_file=(\S+)", entries[name])
        made, stored = (gin_text.bound_values(x) for x in (files, [zoo.folders()[name].config]))
        assert made["Experiment.network"] == stored["Experiment.network"]
        sizes[name] = sum(path.stat().st_size for path in zoo.folders()[name].path.rglob("*"))
        assert sizes[name] < (3e6 if name in ("pong", *ATARI_100K) else 1e6)
    assert sum(sizes.values()) < 15e6
    with pytest.raises(pe_agents.ConfigError, match="did you mean bandit"):
        zoo.load("bandits")
    with pytest.raises(pe_agents.ConfigError, match="did you mean bandit"):
        pe_agents.evaluate("bandits")
    with pytest.raises(pe_agents.ConfigError, match="Only an equivariant network"):
        pe_agents.evaluate("vanilla", "BernoulliBandit.num_arms = 5")


def test_the_bandit_explores_only_while_there_is_time(tmp_path):
    states = np.float32([[[20, 12, rounds], [0, 0, rounds]] for rounds in (2, 300)])
    played = zoo.load("bandit").signatures["serving_default"](observation=tf.constant(states))
    assert played["action"].numpy().tolist() == [0, 1]
    pe_agents.export("bandit", tmp_path / "export")
    assert helpers.serve(tmp_path / "export", observation=states)["action"].tolist() == [0, 1]


def test_the_bandit_plays_like_the_index_and_far_better_than_before_training():
    bindings = [
        "BernoulliBandit.num_arms = 10",
        "BernoulliBandit.horizon = 50",
        "Evaluation.yardsticks = {'index': @FiniteHorizonIndex}",
    ]
    scores = pe_agents.evaluate("bandit", bindings, episodes=4000, untrained=True)
    regret = {name: values["regret"].mean() for name, values in scores.items()}
    assert regret["agent"] < 1.03 * regret["index"] < regret["untrained"]


def test_allocate_knows_the_range_that_its_model_was_trained_on():
    trained = zoo.models()["ab_test"]["environment_settings"]
    ranges = {name: ast.literal_eval(text) for name, text in trained.items()}
    ends = {name.removeprefix("AbTest."): (min(x), max(x)) for name, x in ranges.items()}
    assert (ends["num_arms"], ends["base_rate"]) == (learned.ARMS, learned.BASE_RATES)
    assert (ends["budget"], ends["num_batches"]) == (learned.BUDGETS, (2, learned.MAX_BATCHES))


def test_pong_takes_the_lead():
    scores = pe_agents.evaluate("pong", "Atari.max_episode_frames = 2_400", episodes=2)
    assert scores["agent"]["return"].mean() >= 3  # Random play is 12 behind by then.


def test_an_atari_100k_agent_scores_as_its_table_says():
    table = pd.read_csv(helpers.ROOT / "docs/results/atari_100k.csv", index_col=[0, 1, 2])["final"]
    for summary in map(zoo.models().get, ATARI_100K):
        assert summary["eval_return"] == pytest.approx(table["Swarm", summary["environment"], 0])
    scores = pe_agents.evaluate("road_runner_100k", episodes=4)
    assert scores["agent"]["return"].mean() > 3_000  # Random play has 11.5.


def test_the_atari_100k_page_shows_the_scores_beside_it():
    page, scores = atari_100k.PAGE.read_text("utf-8"), pd.read_csv(atari_100k.SCORES)
    assert atari_100k.redrawn(page, scores) == page
    scores.loc[scores["agent"] == "Swarm", "final"] = 12_345
    assert "| Alien | 12,345.0 |" in atari_100k.redrawn(page, scores)


def test_a_seed_shows_on_the_atari_100k_page_once_it_has_played_a_whole_set_of_games():
    page, scores = atari_100k.PAGE.read_text("utf-8"), pd.read_csv(atari_100k.SCORES)
    further = scores[scores["agent"] == "Double"].assign(seed=99, final=1e6)
    assert atari_100k.redrawn(page, pd.concat([scores, further[1:]])) == page
    assert atari_100k.redrawn(page, pd.concat([scores, further])) != page
    pong = scores.query("agent == 'Swarm' and environment == 'ALE/Pong-v5'").assign(seed=1, final=0)
    assert atari_100k.redrawn(page, pd.concat([scores, pong])) == page


def test_the_atari_100k_headlines_follow_the_scores():
    scores = atari_100k.whole_seeds(pd.read_csv(atari_100k.SCORES))
    figure = stats.trim_mean(atari_100k.held_out_scores(scores)["Swarm"], 0.25)
    assert f"**{figure:.2f}**" in atari_100k.PAGE.read_text("utf-8")
    assert f"[{figure:.2f} of the human score]" in (helpers.ROOT / "README.md").read_text("utf-8")


def test_the_atari_100k_page_pools_single_runs_without_averaging_a_games_seeds():
    scores = pd.read_csv(atari_100k.SCORES)
    raw = scores[scores["agent"] == "Swarm"].pivot(index="environment", columns="seed")["final"]
    runs = atari_100k.human_normalised(raw.dropna().astype(float)).to_numpy().T
    table = atari_100k.by_seed(scores).iloc[0]
    for cell, values in zip(table, [*runs, np.concatenate(runs)], strict=True):
        assert cell.startswith(f"{stats.trim_mean(values, 0.25):.3f}")


def test_only_runs_under_its_protocol_join_the_atari_100k_scores():
    atari_100k.require_protocol(zoo.folders()["breakout_100k"])
    with pytest.raises(pe_agents.ConfigError, match=r"Experiment\.steps = \d+, not 100000"):
        atari_100k.require_protocol(zoo.folders()["pong"])


@pytest.mark.parametrize("name", PAPER)
def test_the_papers_agents_reach_their_scores(name):
    scores = pe_agents.evaluate(name, "Evaluation.yardsticks = None", episodes=1000, seed=7)[
        "agent"
    ]
    random_regret = scores["length"].mean() * (10 / 11 - 1 / 2)
    assert 1 - scores["regret"].mean() / random_regret == pytest.approx(PAPER[name], abs=0.05)
