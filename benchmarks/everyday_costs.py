"""What playing a policy costs, and what TensorBoard and its statistics take from a run.

All are measured on `swarm/gym.gin`, whose network is small enough for overheads to show.
"""

import contextlib
import functools
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import pe_agents
from benchmarks.hosted_speed import request
from launch import cli


def in_turns(*calls: Callable[[], Any], turns: int = 500) -> np.ndarray:
    """Seconds, as `[turns, calls]`."""
    return np.array([[timeit.timeit(call, number=1) for call in calls] for _ in range(turns)])


def warm_call_seconds(run: Path) -> float:
    policy = pe_agents.load(run)
    return float(np.median(in_turns(functools.partial(policy, np.zeros(4, np.float32)))))


def tensorboard_share(run: Path, scratch: Path) -> float:
    from pe_agents.training.tensorboard import TensorBoard

    log, board = pd.read_csv(run / "metrics.csv"), TensorBoard(scratch / "board", 0)
    row = log.iloc[-1].dropna().to_dict()
    seconds = np.median(in_turns(lambda: board.add_row(row)))
    board.close()
    return float(seconds / log["seconds"].diff().median())


_DROPPED = ("mean_q", "gradient_norm")  # XLA then drops their work too.


def statistics_share(agent: str, scratch: Path) -> float:
    """Beside the same run without them, chunk by chunk."""
    from pe_agents.agents.ensemble import EnsembleAgent
    from pe_agents.training import session

    train = EnsembleAgent.learn

    def train_without(*arguments: Any) -> tuple[dict[str, Any], Any]:
        statistics, errors = train(*arguments)
        return {k: x for k, x in statistics.items() if k not in _DROPPED}, errors

    chunks = []
    with contextlib.ExitStack() as runs:
        for method in (train, train_without):
            with mock.patch.object(EnsembleAgent, "learn", method):
                trainer = runs.enter_context(session.prepared(request(agent, "@RingReplay")))
                assert trainer.replay
                trainer.replay.open(scratch / "workspace")
                driver = trainer.driver
                driver.restart(0)
                chunks.append(functools.partial(driver.advance, np.ones(driver.max_ticks, int)))
                chunks[-1]()
        seconds = in_turns(*chunks, turns=300)
    return float(1 - np.median(seconds[:, 1] / seconds[:, 0]))


def main() -> None:
    for agent in ("double", "swarm"):
        with tempfile.TemporaryDirectory() as name:
            scratch, wanted = Path(name), request(agent, "@RingReplay")
            options: dict[str, Any] = {"steps": 20_000, "root_dir": scratch / "run", "quiet": True}
            pe_agents.train(wanted.gin_files, wanted.gin_params, **options)
            print(
                f"{agent}: a warm call takes {1e3 * warm_call_seconds(scratch / 'run'):.2f} ms, "
                f"TensorBoard {tensorboard_share(scratch / 'run', scratch):.1%} of a run, and "
                f"mean_q and gradient_norm {statistics_share(agent, scratch):.1%}",
                flush=True,
            )


if __name__ == "__main__":
    cli.run(main)
