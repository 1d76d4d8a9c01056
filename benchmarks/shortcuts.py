"""What each of our shortcuts around TensorFlow's overhead gives, by switching it off."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import pandas as pd

import pe_agents
from benchmarks import hosted_speed
from launch import cli
from pe_agents import registry
from pe_agents.analysis import tables

_SEEDS = 5


def cartpole() -> float:
    """Steps a second."""
    return hosted_speed.our_speed(hosted_speed.request("double"))


def short_seeds(reuse: bool) -> float:
    """Seeds a minute, in one process, as a sweep's worker trains them."""
    from pe_agents.training import program_reuse

    start = time.perf_counter()
    with program_reuse.enabled() if reuse else contextlib.nullcontext():
        for seed in range(_SEEDS):
            with tempfile.TemporaryDirectory() as folder:
                options: dict[str, Any] = {"seed": seed, "root_dir": folder, "quiet": True}
                pe_agents.train("bandit/pe_pooling.gin", steps=100_000, **options)
    return 60 * _SEEDS / (time.perf_counter() - start)


def public_call(program: Any, inputs: Sequence[Any]) -> list[Any]:
    return program._trace.function(*inputs)


def main() -> None:
    registry.load()
    publicly = mock.patch("pe_agents.runtime.programs.Program._call_runtime", public_call)
    unpinned = mock.patch("pe_agents.runtime.xla_thread._find", mock.Mock(return_value=None))
    pairs: dict[str, tuple[Callable[[], float], Callable[[], float]]] = {
        "Calling the runtime directly": (cartpole, publicly(cartpole)),
        "Keeping XLA's thread on its caller's core": (cartpole, unpinned(cartpole)),
        "Both of these": (cartpole, unpinned(publicly(cartpole))),
        "Reusing programs between seeds": (lambda: short_seeds(True), lambda: short_seeds(False)),
    }
    rows = {}
    for name, (on, off) in pairs.items():
        turns = pd.DataFrame((on(), off()) for _ in range(hosted_speed.ROUNDS.value))
        ratios = turns[0] / turns[1]
        spread = f"{ratios.median():.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        rows[name] = [*turns.median().map("{:,.1f}".format), spread]
    table = pd.DataFrame(rows, ["With", "Without", "Times as fast"]).T
    print(tables.markdown(table.rename_axis("Median")))


if __name__ == "__main__":
    cli.run(main)
