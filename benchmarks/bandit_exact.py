"""A bandit policy's exact regret in small games, beside the index's and the optimum."""

import contextlib
from pathlib import Path

import numpy as np
from absl import flags

from benchmarks import sizes
from launch import cli
from pe_agents import ConfigError, registry

POLICY = flags.DEFINE_string("policy", "bandit", "A run folder, or a name in the zoo.")
SIZES = flags.DEFINE_list("sizes", "2x100,3x30,5x20,10x20,10x30", "Arms x rounds.")


def row(arms: int, rounds: int) -> dict[str, str]:
    from pe_agents.bandits import exact_regret, finite_horizon, optimal_regret
    from pe_agents.evaluation import trained

    def by_index(observation: np.ndarray) -> np.ndarray:
        states = finite_horizon.position(*np.moveaxis(observation.astype(int), -1, 0))
        return finite_horizon.index_table(rounds)[states].argmax(axis=-1)

    with trained.loaded(Path(POLICY.value), []) as agent:
        if agent.algorithm.network.input.shape[1] is not None:
            raise ConfigError(f"{POLICY.value} is not equivariant, which exact regret needs")
        policy = agent.policy(agent.env)
        regret = exact_regret(lambda observation: policy.decide(observation)[0], arms, rounds)
    references = {"Index": exact_regret(by_index, arms, rounds)}
    with contextlib.suppress(ConfigError):  # Most sizes are too large.
        references["Optimum"] = optimal_regret(arms, rounds)
    cells = {"Policy": f"{regret:.4f}"}
    for name, value in references.items():
        cells |= {
            name: f"{value:.4f}",
            f"Above the {name.lower()}, %": f"{100 * (regret / value - 1):+.2f}",
        }
    return cells


def main() -> None:
    registry.load()
    sizes.print_table(SIZES.value, row)


if __name__ == "__main__":
    cli.run(main)
