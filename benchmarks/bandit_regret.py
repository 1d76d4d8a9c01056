"""A bandit policy's regret beside the baselines', on the same games, as a Markdown table."""

import numpy as np
from absl import flags

import pe_agents
from benchmarks import sizes
from launch import cli
from pe_agents.analysis import statistics

SIZES = "5x10,10x10,50x10,10x50,5x100,10x100,50x100,10x200,5x500,10x500,50x500"
POLICY = flags.DEFINE_string("policy", "bandit", "A run folder, or a name in the zoo.")
ROWS = flags.DEFINE_list("sizes", SIZES, "Arms x rounds.")
GAMES = flags.DEFINE_integer("games", 20_000, "Games for each size.")
SEED = flags.DEFINE_integer("seed", 0, "Picks the games.")
YARDSTICKS = flags.DEFINE_list("yardsticks", "Ucb1,FiniteHorizonIndex", "The last is compared.")
GIN_PARAMS = flags.DEFINE_multi_string("gin_param", [], "Such as another prior.")


def row(arms: int, rounds: int) -> dict[str, str]:
    yardsticks = ", ".join(f"{name!r}: @{name}" for name in YARDSTICKS.value)
    bindings = [
        f"BernoulliBandit.num_arms = {arms}",
        f"BernoulliBandit.horizon = {rounds}",
        f"Evaluation.yardsticks = {{{yardsticks}}}",
        *GIN_PARAMS.value,
    ]
    scores = pe_agents.evaluate(POLICY.value, bindings, episodes=GAMES.value, seed=SEED.value)
    regrets = {name: scores[name]["regret"] for name in (*YARDSTICKS.value, "agent")}
    cells = {name: f"{np.mean(values):.2f}" for name, values in regrets.items()}
    excess = statistics.percent_above(regrets["agent"], regrets[YARDSTICKS.value[-1]])
    cells["Difference, %"] = f"{excess.value:+.1f} ± {excess.error:.1f}"
    return cells


def main() -> None:
    sizes.print_table(ROWS.value, row)


if __name__ == "__main__":
    cli.run(main)
