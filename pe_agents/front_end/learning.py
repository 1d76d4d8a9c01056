"""`learn`: from an environment and an agent's settings to a trained run."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec

from pe_agents import api, registry
from pe_agents.callbacks import Callback
from pe_agents.config import gin_text
from pe_agents.config.request import PathLike, Request, digest, slug
from pe_agents.errors import ConfigError
from pe_agents.front_end.run import Run
from pe_agents.front_end.settings import DQN, PPO, AgentSettings, require_keywords
from pe_agents.runs.folder import RunFolder

Arguments = ParamSpec("Arguments")


def _explaining_keywords(function: Callable[Arguments, Run]) -> Callable[Arguments, Run]:
    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Run:
        if misplaced := min(kwargs.keys() & DQN.settings(), default=None):
            raise ConfigError(f"{misplaced} is the agent's: learn(env, DQN({misplaced}=...))")
        require_keywords(function.__name__, kwargs, inspect.signature(function).parameters)
        return function(*args, **kwargs)

    return call


@_explaining_keywords
def learn(
    env: Any,
    agent: AgentSettings | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    root_dir: PathLike | None = None,
    name: str | None = None,
    init_from: PathLike | None = None,
    callbacks: Sequence[Callback] = (),
    bindings: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Run:
    """Trains an agent. The same call again resumes its run, unless the user's code has changed.

    Args:
        env: A Gymnasium environment with discrete actions: its id, its class, a function that
            makes one, or an instance, which is copied. Or the class of one of our `Environment`s.
        agent: `DQN(...)`, `PPO(...)` or `QLambda(...)`. By default `DQN()`, or `PPO()` if an
            action is several choices at once.
        steps: The run's length in environment steps. By default that of the agent's config.
        seed: Decides the first weights, the games and every random choice. By default 0.
        root_dir: The run's folder. By default one under `runs/`, named after the other arguments.
        name: What reports call this agent. By default, its settings.
        init_from: A run or a name in the zoo, whose weights are taken where they fit.
        callbacks: Each is given every row of the log as a dict, and may return True to stop.
        bindings: Any other settings, by their gin names: `{"Evaluation.episodes": 100}`.
        quiet: Prints nothing.

    Raises:
        ConfigError: Before any training, if the request cannot be met.
        RunError: If training cannot go on.
        Interrupted: After SIGTERM or Ctrl-C, once a checkpoint is written.
    """
    if not isinstance(agent, AgentSettings | None):
        raise ConfigError(f"agent must be settings such as DQN() or PPO(), not {agent!r}")
    if not isinstance(bindings := bindings or {}, Mapping):
        raise ConfigError(f"bindings must be a dict from gin names to values, not {bindings!r}")
    registry.load()
    from pe_agents.config import objects
    from pe_agents.front_end import edits, environments

    env_lines = environments.as_bindings(env)
    if agent is None:
        with _in_keywords_of(DQN()):
            suited = api.default_config([*env_lines, *objects.as_bindings(bindings)], quiet)
        agent = PPO() if suited == PPO.config else DQN()
    keywords = {setting: keyword for keyword, setting in agent.settings().items()}
    values = {agent.settings()[keyword]: x for keyword, x in agent.chosen().items()}
    if twice := min(values.keys() & bindings.keys(), default=None):
        raise ConfigError(f"{keywords[twice]} and the binding {twice} set the same: leave one out")
    options: dict[str, Any] = {"seed": seed, "steps": steps}
    options["init_from"] = init_from and str(init_from)
    for keyword, value in {"env": env, **options}.items():
        setting = "Experiment.environment" if keyword == "env" else f"Experiment.{keyword}"
        if value is not None and setting in bindings:
            raise ConfigError(f"{keyword} and the binding {setting} set the same: leave one out")
    agent_lines = objects.as_bindings({**values, **bindings}, keywords)
    lines = [*env_lines, *agent_lines]

    name = name or _label(agent, agent_lines + [str(init_from)] * bool(init_from))
    request = Request.create(agent.config, lines, **options)
    own = objects.stored_in(request.bound_values())
    if root_dir is None:
        seed = request.bound_values().get("Experiment.seed", 0)
        root_dir = _folder_for(request, [name, environments.name_of(env), f"seed{seed}"])
    elif (config := RunFolder(Path(root_dir)).config).is_file():
        # `train` would refuse it too, but would only name two checksums.
        for keyword, then in objects.stored_in(gin_text.bound_values([config])).items():
            if own.get(keyword, then) != then:
                raise objects.edit_refusal(root_dir, keyword, then[1])
    options |= {"root_dir": root_dir, "name": name, "callbacks": callbacks, "quiet": quiet}
    with _in_keywords_of(agent), edits.watching(own):
        api.train(agent.config, lines, **options)
    return Run(root_dir)


@contextlib.contextmanager
def _in_keywords_of(agent: AgentSettings) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(agent.in_keywords(str(error))) from error.__cause__


def _label(agent: AgentSettings, lines: list[str]) -> str:
    """Reports pool the runs of one name, so what it does not show must still set it apart."""
    shown = [x for x in agent.chosen().values() if not callable(x)]
    return f"{agent} {digest(repr(lines))}" if len(lines) > len(shown) else str(agent)


def _folder_for(request: Request, words: list[str]) -> Path:
    """The first of a numbered series that is free, or that holds this very run."""
    first = Path("runs", "-".join(map(slug, words)))
    folders = itertools.chain([first], (Path(f"{first}-{n}") for n in itertools.count(2)))
    return next(
        folder.path
        for folder in map(RunFolder, folders)
        if not folder.exists() or folder.read_summary().get("fingerprint") == request.fingerprint()
    )
