"""What the commands do, as functions.

Those that build an agent set gin's global configuration aside for the length of the call.
"""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pe_agents import registry, sweeps
from pe_agents.annotations import Amount, Port, require
from pe_agents.callbacks import Callback
from pe_agents.config import gin_text
from pe_agents.config.request import PathLike, Request, as_strings
from pe_agents.errors import ConfigError
from pe_agents.runtime import terminal
from pe_agents.sweeps import executors, planning

if TYPE_CHECKING:
    import numpy as np

    from pe_agents.evaluation.baselines import Baselines
    from pe_agents.exports.serving import Policy

Bindings = str | Sequence[str] | Mapping[str, Any]

_BASELINE_EPISODES = 100
_FORMATS = {".onnx": "onnx", ".tflite": "tflite"}


def train(
    gin_files: PathLike | Sequence[PathLike] = (),
    gin_params: Bindings = (),
    *,
    root_dir: PathLike | None = None,
    seed: int | None = None,
    steps: int | None = None,
    env: str | None = None,
    name: str | None = None,
    port: int | None = None,
    listen_everywhere: bool = False,
    init_from: PathLike | None = None,
    callbacks: Sequence[Callback] = (),
    quiet: bool = False,
) -> dict[str, Any]:
    """Trains, or resumes, the run in `root_dir`.

    Args:
        gin_files: Looked up in the working folder, then among the shipped files. With an `env`
            and no file, it is `default.gin`, or `ppo/gym.gin` for several choices at once.
        gin_params: Bindings that override the files: lines of gin, or a dict from gin names to
            values, which may be Python objects or references such as "@Adam".
        root_dir: By default a folder under `runs/`, named after the other arguments.
        seed: Overrides `Experiment.seed`.
        steps: Overrides `Experiment.steps`, which counts environment steps.
        env: DeepSea-N or a Gymnasium id, which overrides `Experiment.environment`.
        name: What reports call this agent. By default, the files and bindings.
        port: Makes this process the learner, which plays nothing: `act` connects here.
        listen_everywhere: Lets other machines reach the port, with no authentication.
        init_from: A run or a name in the zoo, whose weights are taken where they fit.
        callbacks: Each is given every row of the log as a dict, and may return True to stop.
        quiet: Prints nothing.

    Returns:
        The run's summary, as in `summary.json`, and its folder under "root_dir".

    Raises:
        ConfigError: Before any training, if the request cannot be met.
        RunError: If training cannot go on.
        Interrupted: After SIGTERM or Ctrl-C, once a checkpoint is written.
    """
    callbacks = tuple(callbacks) if isinstance(callbacks, Iterable) else (callbacks,)
    if not all(map(callable, callbacks)):
        raise ConfigError(f"callbacks must be functions of a row of the log, not {callbacks!r}")
    request = Request.create(
        gin_files,
        _as_text(gin_params),
        seed=seed,
        steps=steps,
        env=env,
        name=name,
        port=port,
        listen_everywhere=listen_everywhere,
        init_from=init_from and str(init_from),
        callbacks=callbacks,
    )
    with terminal.quietly(quiet):
        registry.load()
        from pe_agents.training import session

        if not gin_files:
            request = _with_default_config(request, quiet)
        return session.train(request, None if root_dir is None else Path(root_dir), quiet)


def act(
    gin_files: PathLike | Sequence[PathLike],
    gin_params: str | Sequence[str] = (),
    *,
    server: str,
    seed: int | None = None,
    env: str | None = None,
    wait_seconds: float = 60,
    quiet: bool = False,
) -> int:
    """Plays for the learner at `server`, a "host:port", whose other arguments it needs.

    Returns:
        The number of steps played, once the learner has finished.

    Raises:
        RunError: If no learner appears within `wait_seconds`, or it stops answering.
    """
    request = Request.create(gin_files, gin_params, seed=seed, env=env)
    address = re.fullmatch(r"([\w.-]+|\[[\w:.]+\]):(\d{1,5})", server, re.ASCII)
    if address is None:
        raise ConfigError(f"server must look like host:port, not {server!r}")
    require("the server's port", int(address[2]), Port)
    require("wait_seconds", wait_seconds, Amount)
    with terminal.quietly(quiet):
        registry.load()
        from pe_agents.replay import reverb_replay

        reverb_replay.require_available("a remote actor")
        from pe_agents.training.remote import actor

        return actor.act(request, server, wait_seconds, quiet)


def dry_run(
    gin_files: PathLike | Sequence[PathLike] = (),
    gin_params: Bindings = (),
    *,
    seed: int | None = None,
    steps: int | None = None,
    env: str | None = None,
    port: int | None = None,
    init_from: PathLike | None = None,
) -> str:
    """Checks all that `train` would, writes nothing, and describes the run."""
    options = {"seed": seed, "steps": steps, "env": env, "port": port}
    request = Request.create(
        gin_files, _as_text(gin_params), **options, init_from=init_from and str(init_from)
    )
    registry.load()
    from pe_agents.training import preview

    return preview.describe(request if gin_files else _with_default_config(request, quiet=True))


def evaluate(
    policy: PathLike,
    gin_params: Bindings = (),
    *,
    episodes: int | None = None,
    seed: int = 0,
    untrained: bool = False,
    video: PathLike | None = None,
    video_steps: int = 1_000,
    baselines: "Baselines" = None,
    best: bool = False,
) -> "dict[str, dict[str, np.ndarray]]":
    """Plays a run's latest weights, and its config's baselines, on the same games.

    `policy` is a run folder or a name in the zoo. The games are new: the evaluations
    during training used others. With `untrained`, its seed's random first weights play them too.
    `video` names a new GIF file, which gets up to `video_steps` steps of one episode.
    `baselines` is a list or a dict of functions from an observation, and optionally its action
    mask, to an action; or of their dotted paths. Each plays one episode at a time, after its
    `reset()` if it has one. `best` takes the weights that evaluated best in training.

    Returns:
        For "agent", "untrained" and each baseline, each score (such as "return") of each episode.
        In Gymnasium, "truncated" is 1 for an episode that a time limit has cut.
    """
    registry.load()
    from pe_agents.evaluation import trained

    gif = None if video is None else Path(video)
    arguments = episodes, seed, untrained, gif, video_steps, baselines, best
    return trained.evaluate(Path(policy), _as_text(gin_params), *arguments)


def load(policy: PathLike, *, best: bool = False) -> "Policy":
    """A finished run, a SavedModel of `export`'s or a name in the zoo, ready to play.

    `policy(observation)` is the environment's own action. A policy that trained with masks
    needs `policy(observation, action_mask)`. `policy.q_values`, or under PPO `policy.logits`, takes
    the same, and all also take a batch.
    `best` takes the weights that evaluated best in training.
    """
    from pe_agents.exports.serving import Policy

    return Policy(Path(policy), best)


def export(
    policy: PathLike, output: PathLike, *, best: bool = False, format: str | None = None
) -> None:
    """Writes a run's latest or best weights to `output`, which must be new.

    A "saved_model" is a folder. "onnx" and "tflite" are files, which are written only if they
    play as it does. By default, an `output` that ends in .onnx or .tflite has that format.
    """
    registry.load()
    from pe_agents.exports import writing

    format = format or _FORMATS.get(Path(output).suffix.lower(), "saved_model")
    writing.export(Path(policy), Path(output), best, format)


def sweep(
    gin_files: PathLike | Sequence[PathLike] = (),
    gin_params: str | Sequence[str] = (),
    *,
    root_dir: PathLike,
    executor: sweeps.Executor | None = None,
    index: int | None = None,
    quiet: bool = False,
) -> dict[Path, str | None]:
    """Trains the runs of a sweep that are not finished. A failed run stops no other.

    Args:
        gin_files: Files that bind `Sweep.configs` and the rest. See `docs/guides/sweeps.md`.
        gin_params: Bindings for `Sweep`, or for every run.
        root_dir: Gets a folder for each agent, environment and seed.
        executor: `sweeps.Local()` by default, or `sweeps.Ray()`.
        index: Trains only this run, for a job array.
        quiet: Prints nothing.

    Returns:
        Each run's folder, with None if it is finished and otherwise the cause of its failure.
    """
    with terminal.quietly(quiet):
        jobs = planning.plan(as_strings(gin_files), as_strings(gin_params), Path(root_dir), index)
        return executors.run(jobs, executor or sweeps.Local(), terminal.printer(quiet))


def tune(
    gin_files: PathLike | Sequence[PathLike],
    gin_params: str | Sequence[str] = (),
    *,
    root_dir: PathLike,
    executor: sweeps.Executor | None = None,
    as_stored: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Searches bindings with Optuna, or resumes the search in `root_dir`.

    `docs/guides/tuning.md` describes its gin file. With `as_stored`, the runs keep the bindings
    of the first finished trial, whatever the config files say now.

    Returns:
        The winner's "bindings" and "gin_file", and on new seeds its "runs" and their "scores".
    """
    from pe_agents.sweeps import tuning

    files, params, say = as_strings(gin_files), as_strings(gin_params), terminal.printer(quiet)
    with terminal.quietly(quiet):
        return tuning.tune(
            files, params, Path(root_dir), executor or sweeps.Local(), say, as_stored
        )


def report(
    runs: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    metric: str = "eval_return",
    baselines: "Baselines" = None,
    published: PathLike | None = None,
) -> list[str]:
    """Writes plots and tables of all runs under `runs` to the folder `output`.

    `baselines` are as for `evaluate`. Each plays every environment, and is drawn as a line.
    `published` is a CSV file of Atari scores, with a row for each game and a column for each agent.

    Returns:
        The report's warnings, such as missing seeds and unequal budgets.
    """
    from pe_agents.analysis import reports

    def levels(run: Path) -> dict[str, float]:
        played = evaluate(run, episodes=_BASELINE_EPISODES, baselines=baselines)
        score = metric.partition("_")[2]
        if score not in played["agent"]:
            raise ConfigError(f"a baseline has no {metric}")
        from pe_agents.evaluation.baselines import by_name

        return {name: float(played[name][score].mean()) for name in by_name(baselines)}

    paths = [Path(path) for path in as_strings(runs)]
    theirs = None if published is None else Path(published)
    return reports.write(paths, Path(output), metric, levels if baselines else None, theirs)


def default_config(bindings: Sequence[str], quiet: bool) -> str:
    """The one that suits the environment that `bindings` name. It says which."""
    from pe_agents.config import default_agent

    if gin_text.bound_values((), bindings).keys() & {
        "Experiment.agent",
        "Experiment.remote_actors",
    }:
        return gin_text.DEFAULT
    with terminal.quietly(quiet):
        config, notice = default_agent.choose(bindings)
    terminal.printer(quiet)(notice)
    return config


def _with_default_config(request: Request, quiet: bool) -> Request:
    return dataclasses.replace(request, gin_files=(default_config(request.bindings, quiet),))


def _as_text(bindings: Bindings) -> str | Sequence[str]:
    if not isinstance(bindings, Mapping):
        return bindings
    registry.load()
    from pe_agents.config import objects

    return objects.as_bindings(bindings)
