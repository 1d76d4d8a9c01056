"""The A/B/n policies on simulated tests, at three base rates.

Each rate has every mix of the arm counts, batch counts and budgets below. A test's spread
is drawn between 5% and 60%, and its rates from a Beta distribution. Priors are fitted to
other tests of the same rate.
"""

import itertools

import numpy as np
import pandas as pd
from absl import flags

from launch import cli
from pe_agents.ab_tests import fit_prior
from pe_agents.ab_tests.backtest import simulation
from pe_agents.ab_tests.backtest.outcomes import Outcomes
from pe_agents.analysis import statistics

TESTS = flags.DEFINE_integer("tests", 200, "For each mix.", lower_bound=2)
SEED = flags.DEFINE_integer("seed", 0, "Picks the tests.", lower_bound=0)
ONLY_OUTSIDE = flags.DEFINE_bool("only_outside", False, "Only tests outside the training range.")

# The base rate, spread, arms, budget and batches.
_OUTSIDE = {
    "a budget of 100 million": (0.02, 0.01, 3, 10**8, 20),
    "a budget of 60": (0.3, 0.4, 3, 60, 10),
    "a rate of 0.01%": (1e-4, 0.3, 4, 3 * 10**6, 20),
    "a rate of 70%": (0.7, 0.05, 4, 20_000, 20),
    "a rate of 95%": (0.95, 0.015, 3, 20_000, 20),
    "200 arms": (0.05, 0.3, 200, 10**6, 10),
    "300 batches": (0.05, 0.2, 3, 6_000, 300),
}
_RATES = (0.002, 0.05, 0.3)
_MIXES = {"arms": (2, 4, 10, 30), "batches": (3, 20, 60), "budget": (1_000, 30_000, 1_000_000)}
_SPREADS = (0.05, 0.6)
_RIVALS = (simulation.THOMPSON, simulation.INDEX)


def draw_rates(rng: np.random.Generator, base: float, tests: int, arms: int) -> np.ndarray:
    spread = np.exp(rng.uniform(np.log(_SPREADS[0]), np.log(_SPREADS[1]), [tests, 1]))
    strength = (1 - base) / (base * spread**2) - 1
    return rng.beta(base * strength, (1 - base) * strength, [tests, arms])


def lifts(tests: int, seed: int) -> pd.DataFrame:
    """A row for each test: its mix, and each policy's lift over an equal split, in percent."""
    rng, rows = np.random.default_rng(seed), list[pd.DataFrame]()
    for base in _RATES:
        past = rng.binomial(100_000, draw_rates(rng, base, 1_000, 4))
        prior = fit_prior(([100_000] * 4, won) for won in past)
        for arms, batches, budget in itertools.product(*_MIXES.values()):
            rates, budgets = draw_rates(rng, base, tests, arms), np.full(tests, budget)
            won = simulation.successes(rates, budgets, batches, prior, [seed, len(rows)])
            gains = {
                name: 100 * (x - won[simulation.EQUAL]) / (base * budget) for name, x in won.items()
            }
            mix = {"rate": base, "arms": arms, "batches": batches, "budget": budget}
            rows.append(pd.DataFrame({**mix, **gains}))
    return pd.concat(rows)


def lead_over(rival: str, table: pd.DataFrame) -> statistics.Estimate:
    return statistics.mean((table[simulation.OURS] - table[rival]).to_numpy())


def summary(table: pd.DataFrame) -> dict[str, str]:
    row = {name: f"{table[name].mean():.2f}" for name in [*simulation.POLICIES, simulation.ORACLE]}
    for rival in _RIVALS:
        lead = lead_over(rival, table)
        row[f"lead over {rival}"] = f"{lead.value:+.2f} ± {lead.error:.2f}"
    return row


def report(table: pd.DataFrame) -> None:
    rows = {"all": summary(table)}
    for column in ("rate", *_MIXES):
        rows |= {f"{column} {value}": summary(own) for value, own in table.groupby(column)}
    print(
        f"Lift in percent, on {len(table):,} tests. Leads are {simulation.OURS}'s, without history."
    )
    print(pd.DataFrame.from_dict(rows, orient="index").to_string())
    for rival in _RIVALS:
        leads = {key: lead_over(rival, own) for key, own in table.groupby(["rate", *_MIXES])}
        behind = {key: lead for key, lead in leads.items() if lead.high < 0}
        ahead = sum(lead.low > 0 for lead in leads.values())
        print(
            f"Of {len(leads)} mixes, clearly ahead of {rival} in {ahead}, behind in {len(behind)}"
        )
        for key, lead in behind.items():
            mix = ", ".join(map(str, key))
            print(f"  rate, arms, batches, budget = {mix}: {lead.value:.2f} ± {lead.error:.2f}")


def report_outside_the_range(tests: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    print("Outside the training range, the lead over Thompson in percent of an oracle's gain:")
    for name, (base, spread, arms, budget, batches) in _OUTSIDE.items():
        rates = np.clip(base * rng.normal(1, spread, [tests, arms]), 1e-9, 0.999)
        outcomes = Outcomes(rates, np.full(tests, budget), rng)
        ours, rival = (
            simulation.play(x, outcomes, batches, None, rng)
            for x in (simulation.ours, simulation.thompson)
        )
        lead = statistics.percent_of(
            ours - rival, budget * (rates.max(axis=1) - rates.mean(axis=1))
        )
        print(f"  {name}: {lead.value:+.1f} ± {lead.error:.1f}")


def main() -> None:
    if not ONLY_OUTSIDE.value:
        report(lifts(TESTS.value, SEED.value))
    report_outside_the_range(TESTS.value, SEED.value)


if __name__ == "__main__":
    cli.run(main)
