"""What each ingredient adds to `swarm/atari_100k.gin`, on four of its tuning games.

Every run has the base, and on average half of the other ingredients. A regression tells their
effects apart, so each rests on all the runs, where one change at a time would give it a few.

Each finished run is added to `--scores`, and is not repeated. So the command resumes, and several
copies of it can share the work by `--run`. Give each one core, with `taskset`.
"""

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
from pe_agents.analysis import runs, tables

GAMES = ["ALE/Boxing-v5", "ALE/DemonAttack-v5", "ALE/Assault-v5", "ALE/UpNDown-v5"]
_FIRST_SEED = 120
_FLOOR = 0.5  # Added to a human-normalised score, which may be 0, before its logarithm is taken.
_BASE = "base"
INGREDIENTS = {
    _BASE: ["Evaluation.episodes = 32"],
    "muon": [
        "Experiment.optimizer = @Muon",
        "Muon.learning_rate = @CosineDecay()",
        "Muon.epsilon = 1.5e-4",
        "Muon.weight_decay = 0.1",
        "Muon.kernel_step = 0.4",
        "Muon.beta_1 = 0.95",
    ],
    "batch": [
        "Schedule.batch_size = 64",
        "Schedule.update_every_steps = 4",
        "Muon.kernel_step = 0.6",
        "Muon.beta_1 = 0.9",
    ],
    "gamma": ["SampledBackup.gamma = 0.99"],
    "five": ["SampledBackup.n_step = 5"],
    "unbroken": ["ensemble_dqn.resets = 0"],
    "wide": ["cnn_torso.convolutions = [(32, 4, 4), (64, 4, 2), (64, 3, 1)]"],
    "pixels": [
        "Atari.screen_size = 80",
        "cnn_torso.convolutions = [(32, 5, 5), (48, 4, 2), (64, 3, 1)]",
    ],
}
# The runs take the games in turn.
DESIGN = [
    *["muon"] * 4,
    *["muon+batch+gamma"] * 4,
    *("muon+batch+gamma+unbroken+wide", "muon+batch+gamma+unbroken+pixels"),
    *("muon+batch+unbroken+five+wide", "muon+batch+gamma+unbroken+five+pixels"),
    *("muon+batch+five+pixels", "muon+batch+gamma+five+wide"),
    *("muon+batch+gamma+pixels", "muon+batch+wide"),
]

SCORES = flags.DEFINE_string("scores", "runs/atari_screening.csv", "A row for each finished run.")
RUNS = flags.DEFINE_multi_integer("run", range(len(DESIGN)), "Places in the design, from 0.")
TRAIN = flags.DEFINE_bool("train", True, "Without it, only the effects of `--scores` are printed.")


def train(game: str, ingredients: str, seed: int) -> tuple[float, float]:
    """The score, and the seconds of training."""
    bindings = [binding for name in ingredients.split("+") for binding in INGREDIENTS[name]]
    with tempfile.TemporaryDirectory() as folder:
        summary = pe_agents.train(
            "swarm/atari_100k.gin", bindings, env=game, seed=seed, root_dir=folder, quiet=True
        )
        (run,), _ = runs.load([Path(folder)], "eval_return")
    return run.curve.iloc[-1], run.steps / summary["steps_per_second"]


def effects(scores: pd.DataFrame) -> pd.DataFrame:
    """The factor by which each ingredient multiplies a score, by least squares on logarithms."""
    logs = np.log(_FLOOR + human_normalised(scores.set_index("task")[["return"]])["return"])
    has = scores["agent"].str.get_dummies("+").drop(columns=_BASE, errors="ignore")
    design = has.join(pd.get_dummies(scores["task"], dtype=int))
    fit, residual, rank, _ = np.linalg.lstsq(design, logs, rcond=None)
    if not residual.size:
        raise pe_agents.RunError(f"{len(scores)} runs are too few to tell the effects apart")
    freedom = len(scores) - rank
    errors = np.sqrt(residual / freedom * np.diag(np.linalg.inv(design.T @ design)))
    low, high = stats.t.interval(0.95, freedom, fit, errors)
    factors = pd.DataFrame({"Factor": fit, "From": low, "To": high}, design.columns).map(np.exp)
    return factors.loc[has.columns].rename_axis("Ingredient")


def main() -> None:
    scores = Scores(Path(SCORES.value))
    for place in RUNS.value if TRAIN.value else []:
        turn, game = divmod(place, len(GAMES))
        run = GAMES[game], f"{_BASE}+{DESIGN[place]}".rstrip("+"), _FIRST_SEED + turn
        if not scores.has(*run):
            scores.add(*run, *train(*run))
    print(tables.markdown(effects(scores.read().reset_index()).map("{:.2f}".format)))


if __name__ == "__main__":
    cli.run(main)
