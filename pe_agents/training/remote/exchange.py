"""What the learner and its actors tell each other, in three more tables of its server."""

import json
import queue
import secrets
import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
import reverb
import tensorflow as tf
from tf_agents.experimental.distributed import ReverbVariableContainer

from pe_agents.agents.policies import CollectPolicy
from pe_agents.replay.reverb_replay import TIMEOUT_SECONDS

SETTINGS = "settings"  # The learner's bindings, as JSON. Actors compare them with their own.
VARIABLES = "variables"  # The newest `Shared.variables`.
# Each actor's chunks, as `[ticks, 1 + totals, envs]`: whether an episode ended, and its totals.
REPORTS = "reports"
POLL_SECONDS = 0.01

Result = TypeVar("Result")


class Counts(NamedTuple):
    pushes: int
    waiting_reports: int


class Shared:
    """All that an actor's policy takes from the learner's. ε follows from the step count."""

    def __init__(self, policy: CollectPolicy) -> None:
        self.is_finished = tf.Variable(False, trainable=False)
        # gRPC reconnects in silence, even to another run that has taken over the port.
        self.learner_id = tf.Variable(secrets.randbits(63), dtype=tf.int64, trainable=False)
        self.variables = [
            self.learner_id,
            self.is_finished,
            policy.env_steps,
            *policy.q_network.model.weights,
            *policy.target_network.model.weights,
        ]


def tables(shared: Shared) -> list[reverb.Table]:
    def table(name: str, max_size: int, **options: object) -> reverb.Table:
        sampler, remover = reverb.selectors.Fifo(), reverb.selectors.Fifo()
        limiter = reverb.rate_limiters.MinSize(1)
        return reverb.Table(name, sampler, remover, max_size, limiter, **options)

    return [
        table(SETTINGS, 1, signature=[tf.TensorSpec([], tf.string)]),
        table(VARIABLES, 1, signature=[tf.TensorSpec(v.shape, v.dtype) for v in shared.variables]),
        # No insert ever blocks here: actors hold back on their own, and so notice a dead server.
        table(REPORTS, 1_000_000, max_times_sampled=1),
    ]


class Connection:
    """Either side's view of the tables. Every call ends, even if the server has died."""

    def __init__(self, address: str) -> None:
        self.client = reverb.Client(address)
        self._container = _in_time(lambda: ReverbVariableContainer(address, [SETTINGS, VARIABLES]))
        self._writer = self.client.trajectory_writer(1, validate_items=False)

    def counts(self) -> Counts:
        info = self.client.server_info(TIMEOUT_SECONDS)
        pushes = info[VARIABLES].rate_limiter_info.insert_stats.completed
        return Counts(pushes, info[REPORTS].current_size)

    def push_settings(self, settings: dict[str, str]) -> None:
        _in_time(lambda: self._container.push([json.dumps(settings)], SETTINGS))

    def pull_settings(self) -> dict[str, str]:
        return json.loads(_in_time(lambda: self._container.pull(SETTINGS))[0].numpy())

    def push(self, shared: Shared) -> None:
        _in_time(lambda: self._container.push(shared.variables, VARIABLES))

    def pull(self, shared: Shared) -> None:
        _in_time(lambda: self._container.update(shared.variables, VARIABLES))

    def report(self, ticks: np.ndarray) -> None:
        self._writer.append([ticks])
        self._writer.create_item(REPORTS, 1.0, self._writer.history[0][-1])
        self._writer.flush(0, TIMEOUT_SECONDS * 1000)

    def take_report(self) -> np.ndarray:
        return _in_time(lambda: next(self.client.sample(REPORTS, emit_timesteps=False))).data[0]

    def close(self) -> None:
        self._writer.close()


def _in_time(call: Callable[[], Result]) -> Result:
    """These calls of Reverb's have no timeout, and wait for a dead server for ever."""
    outcome: queue.Queue[Result | Exception] = queue.Queue()

    def attempt() -> None:
        try:
            outcome.put(call())
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=attempt, daemon=True).start()
    result = outcome.get(timeout=TIMEOUT_SECONDS)
    if isinstance(result, Exception):
        raise result
    return result
