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
from pe_agents.analysis import statistics

TESTS = flags.DEFINE_integer("tests", 200, "For each mix.", lower_bound=2)
SEED = flags.DEFINE_integer("seed", 0, "Picks the tests.", lower_bound=0)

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


def main() -> None:
    report(lifts(TESTS.value, SEED.value))


if __name__ == "__main__":
    cli.run(main)
