"""What each cheap ingredient adds to `swarm/atari_100k.gin`, on four of its tuning games.

Every run has about half of the ingredients, and a regression tells their effects apart. So each
effect rests on all the runs, where changing one thing at a time would give it a few.

Each finished run is added to `--scores`, and is not repeated. So the command resumes, and several
copies of it can share the work by `--run`. Give each one core, with `taskset`.
"""

import importlib
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags
from scipy import stats

import pe_agents
from benchmarks.atari_100k import human_normalised
from benchmarks.scores import Scores
from launch import cli
from pe_agents import registry
from pe_agents.analysis import runs, tables

GAMES = ["ALE/Boxing-v5", "ALE/DemonAttack-v5", "ALE/Assault-v5", "ALE/UpNDown-v5"]
_FIRST_SEED = 100
_FLOOR = 0.5  # Added to a human-normalised score, which may be 0, before its logarithm is taken.
_COMMON = [
    "Experiment.network = @candidate_network",
    "candidate_network.torso = @cnn_torso",
    "Experiment.backup = @CandidateBackup",
    "Evaluation.episodes = 32",
]
INGREDIENTS = {
    "annealing": [
        "ensemble_dqn.annealing = @Annealing",
        "CandidateBackup.n_step = 3",
        "CandidateBackup.gamma = 0.997",
    ],
    "average": ["ensemble_dqn.moving_average = True", "Schedule.target_period_steps = 400"],
    "decay": ["Adam.weight_decay = 0.1"],
    "priorities": [
        "Experiment.prioritization = @Prioritization",
        "Prioritization.priority_exponent = 0.5",
    ],
    "prediction": [
        "candidate_network.predicts_itself = True",
        "CandidateBackup.prediction_weight = 2",
    ],
    "rate": ["CosineDecay.initial_learning_rate = 1.5e-3"],
    "shifts": ["Augmentation.shift = 3"],
    "gaps": ["CandidateBackup.gap_share = 0.5"],
    "reset": ["ensemble_dqn.resets = 1"],
    "histograms": ["candidate_network.histograms = True"],
    "standardised": ["Experiment.standardize = True", "candidate_network.predicts_noise = True"],
}
# A D-optimal design in which the last two never meet. Its runs take the games in turn.
DESIGN = [
    "annealing+average+rate+standardised",
    "annealing+decay+priorities+rate+shifts+reset+histograms",
    "annealing+average+priorities+prediction+reset",
    "average+decay+priorities+reset+standardised",
    "average+priorities+prediction+shifts+standardised",
    "average+decay+rate+reset",
    "annealing+average+priorities+prediction+rate+shifts+gaps+reset+histograms",
    "average+priorities+prediction+rate+shifts+gaps",
    "decay+priorities+rate+gaps+reset+standardised",
    "annealing+priorities+prediction+rate",
    "decay+prediction+histograms",
    "annealing+decay+priorities+rate+shifts",
    "annealing+decay+prediction+shifts+gaps+reset",
    "average+shifts+gaps+reset+histograms",
    "annealing+average+decay+prediction+rate+shifts+reset+standardised",
    "annealing+average+priorities+gaps+reset+histograms",
    "prediction+rate+shifts+reset+histograms",
    "priorities+prediction+shifts+gaps+reset+standardised",
    "priorities+rate+gaps",
    "annealing+shifts+histograms",
    "annealing+average+decay+priorities+prediction+gaps+histograms",
    "annealing+average+decay+prediction+rate+shifts+gaps+standardised",
    "annealing+shifts+gaps+standardised",
    "annealing+prediction+rate+gaps+reset+standardised",
    "annealing+decay+priorities+shifts+gaps+reset",
    "annealing+average+gaps",
    "shifts+reset",
    "decay+prediction+rate+gaps+reset+histograms",
    "average+rate+histograms",
    "decay+priorities+prediction+standardised",
    "average+decay+priorities+rate+shifts+gaps+histograms",
    "average+decay+prediction+shifts+gaps",
]

SCORES = flags.DEFINE_string("scores", "runs/atari_screening.csv", "A row for each finished run.")
RUNS = flags.DEFINE_multi_integer("run", range(len(DESIGN)), "Places in the design, from 0.")


def train(game: str, ingredients: str, seed: int) -> tuple[float, float]:
    """The score, and the seconds of training."""
    registry.load()
    importlib.import_module("benchmarks.atari_candidates")
    bindings = list(itertools.chain(_COMMON, *map(INGREDIENTS.__getitem__, ingredients.split("+"))))
    with tempfile.TemporaryDirectory() as folder:
        summary = pe_agents.train(
            "swarm/atari_100k.gin", bindings, env=game, seed=seed, root_dir=folder, quiet=True
        )
        (run,), _ = runs.load([Path(folder)], "eval_return")
    return run.curve.iloc[-1], run.steps / summary["steps_per_second"]


def effects(scores: pd.DataFrame) -> pd.DataFrame:
    """The factor by which each ingredient multiplies a score, by least squares on logarithms."""
    logs = np.log(_FLOOR + human_normalised(scores.set_index("task")[["return"]])["return"])
    has = scores["agent"].str.get_dummies("+").reindex(columns=list(INGREDIENTS), fill_value=0)
    design = has.join(pd.get_dummies(scores["task"], dtype=int))
    fit, residual, rank, _ = np.linalg.lstsq(design, logs, rcond=None)
    if not residual.size:
        raise pe_agents.RunError(f"{len(scores)} runs are too few to tell the effects apart")
    freedom = len(scores) - rank
    errors = np.sqrt(residual / freedom * np.diag(np.linalg.inv(design.T @ design)))
    low, high = stats.t.interval(0.95, freedom, fit, errors)
    factors = pd.DataFrame({"Factor": fit, "From": low, "To": high}, design.columns).map(np.exp)
    return factors.loc[list(INGREDIENTS)].rename_axis("Ingredient")


def main() -> None:
    scores = Scores(Path(SCORES.value))
    for place in RUNS.value:
        turn, game = divmod(place, len(GAMES))
        run = GAMES[game], DESIGN[place], _FIRST_SEED + turn
        if not scores.has(*run):
            scores.add(*run, *train(*run))
    print(tables.markdown(effects(scores.read().reset_index()).map("{:.2f}".format)))


if __name__ == "__main__":
    cli.run(main)
