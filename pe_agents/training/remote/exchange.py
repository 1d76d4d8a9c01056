"""What the learner and its actors tell each other, in more tables of its server."""

import json
import secrets
from typing import NamedTuple

import numpy as np
import reverb
import tensorflow as tf
from tf_agents.experimental.distributed import ReverbVariableContainer

from pe_agents.agents import Algorithm
from pe_agents.replay.reverb_replay import TIMEOUT_SECONDS, in_time
from pe_agents.runtime import clock

SETTINGS = "settings"  # The learner's bindings, as JSON. Actors compare them with their own.
# The newest `Shared.variables`. A checkpoint restores a table's signature, so a change to them
# needs a new name, and the former one must stay for Reverb to restore.
VARIABLES, _FORMER_VARIABLES = "variables_3", "variables"
# Each actor's chunks, as `[ticks, 1 + totals, envs]`: whether an episode ended, and its totals.
REPORTS = "reports"
REPORT_STEPS = 32  # By default, in each report of an actor.
POLL_SECONDS = 0.01


class Counts(NamedTuple):
    pushes: int
    waiting_reports: int


class Shared:
    """All that an actor takes from the learner."""

    def __init__(self, algorithm: Algorithm) -> None:
        self.is_finished = tf.Variable(False, trainable=False)
        # gRPC reconnects in silence, even to another run that has taken over the port.
        self.learner_id = tf.Variable(secrets.randbits(63), dtype=tf.int64, trainable=False)
        planned_steps = clock.current().planned_steps  # An actor is not told the run's length.
        self.variables = [
            self.learner_id,
            self.is_finished,
            planned_steps,
            *algorithm.actor_state(),
        ]


def tables(shared: Shared) -> list[reverb.Table]:
    def table(name: str, max_size: int, **options: object) -> reverb.Table:
        sampler, remover = reverb.selectors.Fifo(), reverb.selectors.Fifo()
        limiter = reverb.rate_limiters.MinSize(1)
        return reverb.Table(name, sampler, remover, max_size, limiter, **options)

    return [
        table(SETTINGS, 1, signature=[tf.TensorSpec([], tf.string)]),
        table(VARIABLES, 1, signature=[tf.TensorSpec(v.shape, v.dtype) for v in shared.variables]),
        table(_FORMER_VARIABLES, 1),
        # No insert ever blocks here: actors hold back on their own, and so notice a dead server.
        table(REPORTS, 1_000_000, max_times_sampled=1),
    ]


class Connection:
    """Either side's view of the tables. Every call ends, even if the server has died."""

    def __init__(self, address: str) -> None:
        self.client = reverb.Client(address)
        self._container = in_time(lambda: ReverbVariableContainer(address, [SETTINGS, VARIABLES]))
        self._writer = self.client.trajectory_writer(1, validate_items=False)

    def counts(self) -> Counts:
        info = self.client.server_info(TIMEOUT_SECONDS)
        pushes = info[VARIABLES].rate_limiter_info.insert_stats.completed
        return Counts(pushes, info[REPORTS].current_size)

    def push_settings(self, settings: dict[str, str]) -> None:
        in_time(lambda: self._container.push([json.dumps(settings)], SETTINGS))

    def pull_settings(self) -> dict[str, str]:
        return json.loads(in_time(lambda: self._container.pull(SETTINGS))[0].numpy())

    def push(self, shared: Shared) -> None:
        in_time(lambda: self._container.push(shared.variables, VARIABLES))

    def pull(self, shared: Shared) -> None:
        in_time(lambda: self._container.update(shared.variables, VARIABLES))

    def report(self, ticks: np.ndarray) -> None:
        self._writer.append([ticks])
        self._writer.create_item(REPORTS, 1.0, self._writer.history[0][-1])
        self._writer.flush(0, TIMEOUT_SECONDS * 1000)

    def take_report(self) -> np.ndarray:
        return in_time(lambda: next(self.client.sample(REPORTS, emit_timesteps=False))).data[0]

    def close(self) -> None:
        self._writer.close()
