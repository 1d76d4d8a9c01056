"""Whether A/B intervals cover the truth, and whether stopping costs what it is said to.

A world is an outcome, a split and a course of the rates. Each of its tests has two arms and
40,000 users, or more for rare outcomes, over ten days. Rates drift by a factor on the rarer
outcome, which is not quite the model's form.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from absl import flags

from launch import cli
from pe_agents.ab_tests import estimation, model
from pe_agents.ab_tests.observations import Observations
from pe_agents.analysis import statistics, tables

TESTS = flags.DEFINE_integer("tests", 1000, "In each world, for coverage.", lower_bound=20)
SEED = flags.DEFINE_integer("seed", 0, "Picks the tests.", lower_bound=0)
ROWS = flags.DEFINE_list("rows", None, "Only these outcomes, by their place from 0.")
LIFT = flags.DEFINE_float("lift", None, "One true effect on the rarer outcome, such as 0.2.")

_DAYS, _SPREADS = 10, (0.02, 0.5)
_STOPPING_SHARE = 0.3  # Those tests are judged every day, so there are fewer.
_LIMITS = (0.01, 0.0025)  # As shares of the rarer outcome's rate, or of the mean amount.


class Outcome(NamedTuple):
    rate: float
    users: int = 40_000
    tail: float | None = None  # The deviation of the log of an order's size.


_OUTCOMES = {
    "0.1%": Outcome(0.001, 200_000),
    "1%": Outcome(0.01),
    "10%": Outcome(0.1),
    "50%": Outcome(0.5),
    "90%": Outcome(0.9),
    "99%": Outcome(0.99),
    **{f"Revenue, σ = {tail}": Outcome(0.02, tail=tail) for tail in (1, 1.5, 2)},
}
_SPLITS = {  # The second arm's share of each day.
    "50/50": np.full(_DAYS, 0.5),
    "80/20": np.full(_DAYS, 0.2),
    "95/5": np.full(_DAYS, 0.05),
    "95/5 to 50/50": np.linspace(0.05, 0.5, _DAYS),
}
_LEVELS = {"steady": np.ones(_DAYS), "drifting": np.linspace(1.15, 0.7, _DAYS)}

World = tuple[Outcome, np.ndarray, np.ndarray]


def play(world: World, rng: np.random.Generator) -> tuple[Observations, np.ndarray]:
    """One test, and each arm's true mean over all days."""
    (rate, users, tail), shares, levels = world
    if LIFT.value is None:
        effects = rng.lognormal(0, np.exp(rng.uniform(*np.log(_SPREADS))), 2)
    else:
        effects = np.array([1, 1 + LIFT.value])
    rarer = (min(rate, 1 - rate) * np.outer(levels, effects)).clip(max=0.99)
    rates = rarer if rate <= 0.5 else 1 - rarer
    second = rng.binomial(users // _DAYS, shares)
    trials = np.stack([users // _DAYS - second, second], axis=1)
    successes = rng.binomial(trials, rates)
    if tail is None:
        return Observations(trials, successes), rates.mean(axis=0)
    cells = np.arange(trials.size).repeat(successes.ravel())
    orders = rng.lognormal(-(tail**2) / 2, tail, len(cells))  # Their mean is 1.
    sums = [np.bincount(cells, x, trials.size) for x in (orders, orders**2)]
    return Observations(trials, successes, np.reshape(sums, [2, _DAYS, 2])), rates.mean(axis=0)


def so_far(seen: Observations, days: int, world: World) -> Observations:
    """By day if rates drift, and otherwise as totals."""
    seen = seen.settled(_DAYS - days)
    if np.ptp(world[2]):
        return seen
    amounts = None if seen.amounts is None else seen.amounts.sum(axis=1, keepdims=True)
    trials, successes = seen.totals()
    return Observations(trials[None], successes[None], amounts, has_periods=False)


def coverage(world: World, rng: np.random.Generator) -> float:
    """The lowest of three: of each arm's rate, and of the lift."""
    covered = []
    for seen, truth in (play(world, rng) for _ in range(TESTS.value)):
        x = vars(estimation.summarise(so_far(seen, _DAYS, world), 0, lower_is_better=False))
        low, high = ([*x[f"rate_{end}"], x[f"lift_{end}"][1]] for end in ("low", "high"))
        true = np.append(truth, truth[1] / truth[0] - 1)
        covered.append((low <= true) & (true <= high))
    return 100 * np.mean(covered, axis=0).min()


def stops(world: World, rng: np.random.Generator) -> Iterator[tuple[float, float]]:
    """For each limit that the test meets on some day: it, and the true loss as a share of it."""
    (seen, truth), unit = play(world, rng), min(world[0].rate, 1 - world[0].rate)
    limits = list(_LIMITS)
    for days in range(1, _DAYS + 1):
        if not limits or ((known := so_far(seen, days, world)).evidence() < 1).any():
            continue
        losses = estimation.expected_loss(known, model.Posterior(known).means(), False)
        while limits and losses.min() < limits[0] * unit:
            yield limits[0], (truth.max() - truth[losses.argmin()]) / (limits.pop(0) * unit)


def main() -> None:
    covered, lost = {}, {}
    for index, (name, outcome) in enumerate(_OUTCOMES.items()):
        if ROWS.value is not None and str(index) not in ROWS.value:
            continue
        rng = np.random.default_rng([SEED.value, index])
        covered[name] = {
            split: ", ".join(f"{coverage((outcome, shares, x), rng):.1f}" for x in _LEVELS.values())
            for split, shares in _SPLITS.items()
        }
        worlds = list(itertools.product([outcome], _SPLITS.values(), _LEVELS.values()))
        worlds *= int(_STOPPING_SHARE * TESTS.value)
        ends = pd.DataFrame(
            (x for world in worlds for x in stops(world, rng)), columns=["limit", "loss"]
        )
        lost[name] = {
            f"Limit {limit:.2%}": f"{(mean := statistics.mean(own.to_numpy())).value:.2f} ± "
            f"{mean.error:.2f} ({len(own) / len(worlds):.0%} stop)"
            for limit, own in ends.groupby("limit")["loss"]
        }
    print(tables.markdown(pd.DataFrame(covered).T.rename_axis("Coverage, %: steady, drifting")))
    print(f"\n{tables.markdown(pd.DataFrame(lost).T.rename_axis('True loss over the limit'))}")


if __name__ == "__main__":
    cli.run(main)
