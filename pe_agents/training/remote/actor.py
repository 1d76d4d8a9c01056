"""An actor: it plays with the learner's newest weights, and writes to the learner's replay."""

import contextlib
import secrets
import time
from collections.abc import Callable

import numpy as np
import reverb

from pe_agents.assembly.agent import Agent
from pe_agents.config import loading
from pe_agents.config.request import Request
from pe_agents.drivers import HostedDriver
from pe_agents.errors import ConfigError, EnvironmentFault, RunError
from pe_agents.replay import reverb_server
from pe_agents.replay.reverb_replay import ReverbReplay, server_must_answer
from pe_agents.runtime import signals, terminal
from pe_agents.training.remote import exchange

_MAX_WAITING_REPORTS = 8  # Enough to keep the learner busy. More would only be staler play.


def act(request: Request, server: str, wait_seconds: float, quiet: bool) -> int:
    """Plays until the learner has finished, and returns the number of steps played."""
    say = terminal.printer(quiet)
    with loading.loaded(request.gin_files, request.bindings), contextlib.ExitStack() as resources:
        with loading.as_config_errors():
            agent = Agent(resources, lambda layout, _: ReverbReplay(layout))
            agent.envs.require_fit_for_actors()
        if not isinstance(replay := agent.algorithm.replay, ReverbReplay):
            raise ConfigError("actors write to a replay, and this Experiment.agent has none")
        check_signals = resources.enter_context(signals.deferred())
        say(f"Waiting for the learner at {server}")
        _wait_for_learner(server, wait_seconds, check_signals)
        with server_must_answer():
            connection = resources.enter_context(contextlib.closing(exchange.Connection(server)))
            _require_same_run(connection.pull_settings(), request.shared_with_actors())
            replay.connect(server)
        say(f"Playing {agent.env.name} for {server}")
        try:
            steps = _play(agent, connection, check_signals)
        except EnvironmentFault:
            raise
        except RunError as error:
            advice = "start this actor again once it is back"
            raise RunError(f"the learner at {server} is gone: {advice} ({error})") from error
    say(f"The learner has finished. This actor played {steps:,} steps.")
    return steps


def _play(agent: Agent, connection: exchange.Connection, check_signals: Callable[[], None]) -> int:
    algorithm, chunk_steps = agent.algorithm, agent.schedule.chunk_steps or exchange.REPORT_STEPS
    policy, shared = algorithm.collect_policy, exchange.Shared(algorithm)
    driver = HostedDriver(agent.env, policy, algorithm, chunk_steps, agent.jit_compile)
    seed = secrets.randbits(30)  # No two actors play the same games, and no restarted one.
    policy.reseed(seed)
    driver.restart(seed)

    steps = version = learner_id = 0
    while True:
        check_signals()
        with server_must_answer():
            newest, waiting = connection.counts()
            if newest != version:
                connection.pull(shared)
                version = newest
                learner_id = learner_id or int(shared.learner_id)
        if version and int(shared.learner_id) != learner_id:
            raise RunError("another learner has taken over the port")
        if shared.is_finished:
            return steps
        if not version or waiting >= _MAX_WAITING_REPORTS:
            time.sleep(exchange.POLL_SECONDS)
            continue
        chunk = driver.advance(np.zeros(driver.max_ticks, int))
        steps += chunk.ended.size
        with server_must_answer():
            connection.report(np.stack([chunk.ended, *chunk.totals.values()], axis=1))


def _wait_for_learner(server: str, seconds: float, check_signals: Callable[[], None]) -> None:
    reverb_server.bypass_proxy(server.rpartition(":")[0])
    deadline = time.monotonic() + seconds
    while True:
        check_signals()
        try:
            tables = reverb.Client(server).server_info(timeout=1)
        except (reverb.ReverbError, RuntimeError) as error:
            if time.monotonic() > deadline:
                raise RunError(
                    f"no learner answers at {server} within {seconds:g} s: start launch.train "
                    "with --port, and on another machine with --listen_everywhere too"
                ) from error
        else:
            if exchange.SETTINGS not in tables:
                raise ConfigError(f"the server at {server} takes no actors: see train's --port")
            if tables[exchange.SETTINGS].current_size:  # After the learner's first evaluation.
                return
            deadline = time.monotonic() + seconds
        time.sleep(0.1)


def _require_same_run(theirs: dict[str, str], ours: dict[str, str]) -> None:
    for name in sorted({*theirs, *ours}):
        there, here = (settings.get(name, "unset") for settings in (theirs, ours))
        if there != here:
            raise ConfigError(
                f"{name} is {there} for the learner and {here} here: give both the same "
                "--gin_file, --gin_param, --env and --seed"
            )
