"""What each ingredient of a screening adds to an Atari score.

python -m benchmarks.atari_screening SCORES.csv

Each run has about half of the ingredients, and its `agent` joins their names by "+". A regression
tells their effects apart, so each rests on all the runs, where one change at a time would give it
a few.
"""

import numpy as np
import pandas as pd
from scipy import stats

import pe_agents
from benchmarks.atari_100k import human_normalised
from launch import cli
from pe_agents.analysis import tables

_FLOOR = 0.5  # Added to a human-normalised score, which may be 0, before its logarithm is taken.


def effects(scores: pd.DataFrame) -> pd.DataFrame:
    """The factor by which each ingredient multiplies a score, by least squares on logarithms."""
    logs = np.log(_FLOOR + human_normalised(scores.set_index("task")[["return"]])["return"])
    has = scores["agent"].str.get_dummies("+").drop(columns="base", errors="ignore")
    design = has.join(pd.get_dummies(scores["task"], dtype=int))
    fit, residual, rank, _ = np.linalg.lstsq(design, logs, rcond=None)
    if not residual.size:
        raise pe_agents.RunError(f"these {len(scores)} runs cannot tell the effects apart")
    freedom = len(scores) - rank
    errors = np.sqrt(residual / freedom * np.diag(np.linalg.inv(design.T @ design)))
    low, high = stats.t.interval(0.95, freedom, fit, errors)
    factors = pd.DataFrame({"Factor": fit, "From": low, "To": high}, design.columns).map(np.exp)
    return factors.loc[has.columns].rename_axis("Ingredient")


def main(scores: str) -> None:
    print(tables.markdown(effects(pd.read_csv(scores)).map("{:.2f}".format)))


if __name__ == "__main__":
    cli.run(main)
