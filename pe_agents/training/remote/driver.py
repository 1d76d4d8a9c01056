"""The learner's driver when other processes do the playing."""

import collections
import functools
import time

import numpy as np

from pe_agents.agents import Algorithm
from pe_agents.config.request import Request
from pe_agents.config.settings import Schedule
from pe_agents.drivers.interface import Chunk, Driver
from pe_agents.envs import Environment
from pe_agents.replay.reverb_replay import ReverbReplay, server_must_answer
from pe_agents.runtime import clock
from pe_agents.training.remote import exchange

_PATIENCE_SECONDS = 0.5  # Then the loop gets to look at its signals.
_FAREWELL_SECONDS = 2  # For actors to learn that the run is over, before the server goes.


class RemoteDriver(Driver):
    """Takes its ticks from the actors' reports, and makes the updates that are due after each.

    Actors wait while reports pile up, so the schedule holds however many there are.
    """

    default_chunk_steps = exchange.REPORT_STEPS

    def __init__(
        self,
        env: Environment,
        algorithm: Algorithm,
        replay: ReverbReplay,
        schedule: Schedule,
        request: Request,
    ) -> None:
        super().__init__(env, algorithm.collect_policy, algorithm, schedule.chunk_steps)
        self._replay, self._count_steps = replay, algorithm.count_remote_steps
        self._shared = exchange.Shared(algorithm)
        self._replay.serve(
            request.port or 0, request.listen_everywhere, exchange.tables(self._shared)
        )
        self._request = request
        self._steps_since_push = self._push_every_steps = schedule.push_every_steps
        self._ticks: collections.deque[np.ndarray] = collections.deque()
        self._owed_updates = 0

    def advance(self, updates: np.ndarray) -> Chunk:
        with server_must_answer():
            if self._steps_since_push >= self._push_every_steps:
                self._connection.push(self._shared)
                self._steps_since_push = 0
            ticks = self._take_ticks(len(updates))
        steps = len(ticks) * self.env.batch_size
        self._count_steps(steps)
        clock.advance(steps)
        self._steps_since_push += steps

        learning = np.zeros([len(self.statistic_names), len(ticks)])
        self._owed_updates += int(updates[: len(ticks)].sum())
        # A report can arrive before its steps, which wait for the rest of their window.
        if len(ticks) and self._owed_updates and self._replay.size():
            learning[:, -1] = self._update_eagerly(self._owed_updates)
            self._owed_updates = 0
        return self._chunk(ticks[:, 0] > 0, ticks[:, 1:], learning.T)

    def finish(self) -> None:
        self._shared.is_finished.assign(True)
        with server_must_answer():
            self._connection.push(self._shared)
        time.sleep(_FAREWELL_SECONDS)
        self._connection.close()

    @functools.cached_property
    def _connection(self) -> exchange.Connection:
        """Made on first use, since the server starts only when the replay is opened."""
        connection = exchange.Connection(self._replay.address)
        connection.push_settings(self._request.shared_with_actors())
        return connection

    def _take_ticks(self, most: int) -> np.ndarray:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._ticks and time.monotonic() < deadline:
            if self._connection.counts().waiting_reports:
                self._ticks.extend(self._connection.take_report())
            else:
                time.sleep(exchange.POLL_SECONDS)
        ticks = [self._ticks.popleft() for _ in range(min(most, len(self._ticks)))]
        return np.reshape(ticks, [-1, 1 + len(self.total_names), self.env.batch_size])
