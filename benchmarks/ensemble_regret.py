"""Tabular Swarm RL on random MDPs: the ensemble's regret beside the thesis' bound on it."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

from launch import cli
from pe_agents.analysis import plots, statistics, tables
from pe_agents.runtime import libraries

MDPS = flags.DEFINE_integer("mdps", 200, "Random MDPs, the same for every rule.")
STATES = flags.DEFINE_integer("states", 30, "States of each.")
ACTIONS = flags.DEFINE_integer("actions", 8, "Actions of each.")
HEADS = flags.DEFINE_integer("heads", 10, "The ensemble's size.")
ITERATIONS = flags.DEFINE_integer("iterations", 15, "Applications of the swarm operator.")
PLOT = flags.DEFINE_string("plot", "ensemble_regret.png", "The figure's file.")


def measure() -> Iterator[tuple]:
    """Rule, MDP, iteration, and the means over states of regret, bound and actions in use."""
    libraries.load_libraries()
    import tensorflow as tf

    from pe_agents.rules import greedy_actions, swarm_actions, tabular

    rules = {
        "Bootstrapped": tf.function(greedy_actions),
        "Greedy cover": tf.function(functools.partial(swarm_actions, exact=False)),
        "Exact cover": tf.function(swarm_actions),
    }
    for seed in range(MDPS.value):
        rng = np.random.default_rng(seed)
        mdp = tabular.random_mdp(rng, STATES.value, ACTIONS.value)
        optimal = tabular.value_iteration(mdp)
        start = tf.constant(rng.uniform(size=[STATES.value, HEADS.value, ACTIONS.value]))
        for name, rule in rules.items():
            q_values = previous = start
            for iteration in range(ITERATIONS.value + 1):
                policies = rule(q_values, previous)
                regret = np.mean(tabular.ensemble_regret(optimal, policies))
                bound = np.mean(tabular.regret_bound(optimal, policies))
                in_use = np.mean([len(set(actions)) for actions in policies.numpy()])
                yield name, seed, iteration, regret, bound, in_use
                q_values, previous = tabular.swarm_operator(mdp, q_values, previous, rule), q_values


def draw(results: pd.DataFrame) -> None:
    rules = list(results["rule"].unique())
    with plots.figure(Path(PLOT.value), plots.PAGE_INCHES, 2.8) as drawing:
        panels = drawing.subplots(1, 2)
        for axes, column in zip(panels, ("Regret", "Bound"), strict=True):
            for rule, rows in results.groupby("rule", sort=False):
                means = [
                    statistics.mean(x.to_numpy()) for _, x in rows.groupby("iteration")[column]
                ]
                curve, style = pd.DataFrame(means), plots.style_of(rule, rules)
                axes.plot(curve["value"], label=rule, **style)
                plots.band(axes, curve.index, curve["low"], curve["high"], style)
            axes.set(xlabel="Iteration", ylabel=f"{column} for a state")
        panels[0].set_yscale("log")
        panels[0].yaxis.set_major_formatter("{x:g}")  # The figures' style has no math text.
        panels[0].legend()


def main() -> None:
    columns = ["rule", "mdp", "iteration", "Regret", "Bound", "Actions in use"]
    results = pd.DataFrame(measure(), columns=columns)
    draw(results)
    totals = results.groupby(["rule", "mdp"], sort=False)[columns[3:]].mean()
    table = totals.groupby("rule", sort=False).mean().map("{:.4f}".format)
    regret = {rule: totals.loc[rule, "Regret"].to_numpy() for rule in table.index}
    changes = [statistics.percent_above(x, regret["Bootstrapped"]) for x in regret.values()]
    estimates = pd.DataFrame(changes, table.index)
    table["Regret against Bootstrapped, %"] = tables.with_intervals(estimates)
    print(tables.markdown(table.rename_axis("Update")))


if __name__ == "__main__":
    cli.run(main)
