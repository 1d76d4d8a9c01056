from pathlib import Path

import gymnasium
import pytest

from benchmarks import atari_100k
from pe_agents import ConfigError, envs  # noqa: F401 - envs registers the games.
from pe_agents.analysis import published
from pe_agents.analysis.comparison import atari_references
from pe_agents.config import gin_text
from pe_agents.sweeps import planning
from tests import helpers

CONFIGS = "Sweep.configs = {'a/../b': ['swarm/gym.gin'], 'a .. b?': ['swarm/atari.gin']}"


def plan(*bindings, **options):
    return planning.plan([], [CONFIGS, *bindings], Path("root"), **options)


def test_the_thesis_sweep():
    jobs = planning.plan(["sweeps/thesis.gin"], [], Path("root"))
    size = "4 agent(s) × 49 environment(s) × 1 seed(s) = 196 run(s), 3,920,000,000 environment"
    assert planning.describe(jobs).splitlines()[-1].startswith(size)
    games = {job.request.env for job in jobs}
    assert games <= set(gymnasium.registry)
    assert set(atari_references(games)) == games


def test_the_atari_100k_sweep_has_the_published_games_and_their_budget():
    jobs = planning.plan(["sweeps/atari_100k.gin"], [], Path("root"))
    size = "2 agent(s) × 26 environment(s) × 1 seed(s) = 52 run(s), 5,200,000 environment"
    assert planning.describe(jobs).splitlines()[-1].startswith(size)
    scores = published.read(helpers.ROOT / "docs/results/atari_100k_published.csv")
    assert len(scores.as_runs(list({job.request.env for job in jobs}))) == scores.table.size


def test_the_atari_100k_sweeps_share_out_the_games_of_the_thesis():
    def games(name):
        return set(gin_text.bound_values([f"sweeps/{name}.gin"])["Sweep.envs"])

    tuning = {f"ALE/{game}-v5" for game in atari_100k.TUNING_GAMES}
    assert (
        games("atari_100k_double")
        == games("atari_100k_second_seed")
        == games("atari_100k") - tuning
    )
    assert games("atari_100k_others") == games("thesis") - games("atari_100k")


@pytest.mark.parametrize(
    ("names", "runs", "steps"),
    [
        (["figure4"], 40, "80,000,000"),
        (["figure5"], 40, "660,000,000"),
        (["figure6"], 4, "66,000,000"),
        (["figure5", "quick"], 8, "1,600,000"),
    ],
)
def test_the_figures_sweeps(names, runs, steps):
    jobs = planning.plan([f"sweeps/{name}.gin" for name in names], [], Path("root"))
    assert f"= {runs} run(s), {steps} environment steps" in planning.describe(jobs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("atari_100k_double", 20),
        ("atari_100k_second_seed", 20),
        ("atari_100k_muon", 8),
        ("atari_100k_others", 23),
        ("atari_100k_tuning", 20),
        ("bandit_ablation", 12),
        ("bsuite_deep_sea", 21),
        ("deep_sea", 80),
        ("deep_sea_lead", 2),
        ("deep_sea_pairs", 40),
        ("deep_sea_rules", 120),
        ("deep_sea_tuning_rules", 72),
        ("mountain_car", 20),
        ("deep_sea_tuning", 144),
        ("deep_sea_cover", 160),
        ("minatar", 12),
        ("breakout", 4),
        ("input_scale", 48),
        ("bin_packing", 12),
        ("bin_packing_ablation", 18),
    ],
)
def test_the_other_sweeps(name, runs):
    jobs = planning.plan([f"sweeps/{name}.gin"], [], Path("root"))
    assert len(jobs) == runs
    planning.check(jobs[-1:])


def test_a_grid_multiplies_the_runs_and_other_bindings_reach_each():
    grid = "Sweep.grid = {'Rules.acting': [@vote_actions, @swarm_actions], 'Adam.name': ['x']}"
    bindings = [grid, "Sweep.seeds = [3, 1]", "Schedule.batch_size = 7"]
    jobs = plan(*bindings)
    assert len({job.folder for job in jobs}) == 8
    assert {len(job.folder.parts) for job in jobs} == {3}
    job = jobs[5]
    assert plan(*bindings, index=5) == [job]
    assert job.request.label == "a/../b Rules.acting=@swarm_actions Adam.name='x'"
    expected = {"Rules.acting": "@swarm_actions", "Schedule.batch_size": 7, "Experiment.seed": 1}
    assert job.request.bound_values().items() >= expected.items()


def test_a_config_may_have_bindings_of_its_own(tmp_path):
    (own := tmp_path / "rate=1.gin").write_text("Adam.beta_1 = 0.1\nAdam.beta_2 = 0.2")
    config = ["swarm/gym.gin", str(own), "Adam.beta_1 = 0.3", "Adam.epsilon = 0.4"]
    configs = {"own": config, "plain": config[:2]}
    jobs = plan(f"Sweep.configs = {configs}", "Adam.epsilon = 0.5")
    names = ("Adam.beta_1", "Adam.beta_2", "Adam.epsilon")
    bound = [[job.request.bound_values()[name] for name in names] for job in jobs]
    assert bound == [[0.3, 0.2, 0.5], [0.1, 0.2, 0.5]]


def test_a_dry_run_builds_the_configs_that_differ_only_in_bindings():
    config = [*helpers.TINY_FILES, *helpers.TINY]
    configs = {"a": config, "b": [*config, "Schedule.batchsize = 1"]}
    with pytest.raises(ConfigError, match="batchsize"):
        planning.check(plan(f"Sweep.configs = {configs}"))


def test_each_deep_sea_sweep_has_the_same_winners_of_the_tuning():
    def agents(name):
        jobs = planning.plan([f"sweeps/{name}.gin"], ["Sweep.seeds = [0]"], Path("root"))
        return {(job.request.label, job.request.fingerprint()) for job in jobs}

    assert agents("deep_sea_pairs") < agents("deep_sea") < agents("deep_sea_rules")


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("Sweep.seed = [1]", "did you mean seeds"),
        ("Sweep.configs = {'a': ['swarm/gym.gin'], 'b': ['swarm/gym.gin']}", "same bindings"),
        ("Sweep.grid = {'Adam.beta_1': [0.5]}\nAdam.beta_1 = 0.9", "both varied and set"),
        ("Sweep.seeds = 3", "Sweep.seeds must be a list"),
        ("Sweep.seeds = [1, 1]", "twice"),
        ("Sweep.seeds = [-1]", "seed must be"),
        ("Sweep.envs = 'CartPole-v1'", "Sweep.envs must be a list"),
        ("Sweep.grid = {'Adam.learning_rate': 0.1}", "learning_rate.* must be a list"),
        ("Sweep.configs = ['swarm/gym.gin']", "must map names"),
        ("Sweep.configs = {'a': ['missing.gin']}", "no gin file missing.gin"),
        (f"Sweep.grid = { {f'A.x{i}': [0, 1] for i in range(40)} }", "the limit is"),
    ],
)
def test_bad_sweeps_are_refused(binding, message):
    with pytest.raises(ConfigError, match=message):
        plan(binding)


def test_an_agents_config_is_no_sweep():
    with pytest.raises(ConfigError, match="describes no sweep"):
        planning.plan(["swarm/gym.gin"], [CONFIGS], Path("root"))


def test_a_dry_run_looks_environments_up():
    with pytest.raises(ConfigError, match="did you mean CartPole-v1"):
        planning.check(plan("Sweep.envs = ['Acrobot-v1', 'CartPol-v1']"))


def test_an_index_outside_the_sweep_is_refused():
    with pytest.raises(ConfigError, match="outside the sweep's 0 to 1"):
        plan(index=2)


@pytest.mark.parametrize(
    ("name", "runs"), [("minigrid", 40), ("minigrid_tuning", 24), ("door_key", 10)]
)
def test_the_sweeps_that_need_minigrid(name, runs):
    assert len(planning.plan([f"sweeps/{name}.gin"], [], Path("root"))) == runs
