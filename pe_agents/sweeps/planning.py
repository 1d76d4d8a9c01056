"""From a sweep's gin bindings to its list of runs."""

import dataclasses
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from gin import config_parser

from pe_agents import registry
from pe_agents.config import gin_text
from pe_agents.config.request import Request, digest, slug
from pe_agents.errors import ConfigError, suggestion
from pe_agents.sweeps.job import Job

MAX_RUNS = 100_000

Plan = TypeVar("Plan")


@dataclasses.dataclass(frozen=True)
class Sweep:
    """What a sweep's gin file binds. Its other bindings apply to every run.

    Attributes:
        configs: Each agent's name, and its gin files, followed by any bindings of its own.
        envs: Gymnasium ids. By default, each config's own environment.
        grid: Gin parameters, and the values to try for each, in all combinations.
    """

    configs: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    envs: Sequence[str | None] = (None,)
    seeds: Sequence[int] = (0,)
    grid: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.configs:
            raise ConfigError("a sweep needs --config, or a gin file that binds Sweep.configs")
        lists = {"Sweep.seeds": self.seeds, "Sweep.envs": self.envs}
        for name in ("configs", "grid"):
            table = getattr(self, name)
            if not isinstance(table, dict) or not all(isinstance(key, str) for key in table):
                raise ConfigError(f"Sweep.{name} must map names to lists, not be {table!r}")
            lists |= {f"Sweep.{name}[{key!r}]": values for key, values in table.items()}
        for name, values in lists.items():
            if not isinstance(values, list | tuple) or not values:
                raise ConfigError(f"{name} must be a list of values, not {values!r}")
        axes = [self.configs, self.envs, self.seeds, *self.grid.values()]
        if (size := math.prod(map(len, axes))) > MAX_RUNS:
            raise ConfigError(f"the sweep has {size:,} runs, and the limit is {MAX_RUNS:,}")

    def requests(self, shared: Sequence[str]) -> Iterator[Request]:
        """Seeds vary slowest, so that a sweep stopped early has compared all agents."""
        require_unset(self.grid, shared)
        points = list(itertools.product(*self.grid.values()))
        for seed, env, (name, config), point in itertools.product(
            self.seeds, self.envs, self.configs.items(), points
        ):
            varied = [f"{key}={value!r}" for key, value in zip(self.grid, point, strict=True)]
            label = " ".join([name, *varied])
            files = [entry for entry in config if not _is_binding(entry)]
            bindings = [*filter(_is_binding, config), *shared, *varied]
            yield Request.create(files, bindings, seed=seed, env=env, name=label)


def plan(
    gin_files: Sequence[str], gin_params: Sequence[str], root_dir: Path, index: int | None = None
) -> list[Job]:
    """The sweep's runs, always in the same order; or only the one at `index`."""
    if gin_files and not any(key.startswith("Sweep.") for key in gin_text.bound_values(gin_files)):
        raise ConfigError(f"{gin_files[0]} describes no sweep: name an agent's files in --config")
    sweep, shared = read(Sweep, gin_files, gin_params)
    jobs = [Job(request, root_dir / _folder(request)) for request in sweep.requests(shared)]
    folder, count = Counter(job.folder for job in jobs).most_common(1)[0]
    if count > 1:
        raise ConfigError(f"the sweep lists the run {folder} twice")
    _require_distinct_agents(jobs)
    return pick(jobs, index)


def require_unset(varied: Mapping[str, object], shared: Sequence[str]) -> None:
    if twice := varied.keys() & gin_text.bound_values((), shared).keys():
        raise ConfigError(f"{min(twice)} is both varied and set for all runs")


def pick(jobs: list[Job], index: int | None) -> list[Job]:
    if index is None:
        return jobs
    if not 0 <= index < len(jobs):
        raise ConfigError(f"index {index} is outside the sweep's 0 to {len(jobs) - 1}")
    return [jobs[index]]


def check(jobs: Sequence[Job]) -> None:
    """Looks up every environment, and builds one run of each config. Loads TensorFlow."""
    registry.load()
    from pe_agents.envs.registry import resolve
    from pe_agents.training import preview

    for env in {job.request.env for job in jobs}:
        if env is not None:
            resolve(env)
    # The points of a grid bind the same names, and one stands for them all.
    configs = {
        (x.gin_files, *gin_text.bound_values((), x.gin_params)): x
        for x in {job.request.label: job.request for job in reversed(jobs)}.values()
    }
    for request in configs.values():
        preview.describe(request)


def describe(jobs: Sequence[Job]) -> str:
    """A line for each run, with its index, and then the sweep's size."""
    finished = [job.is_finished() for job in jobs]
    lines = [
        f"{index:5}  {job.folder}{'  (finished)' * done}"
        for index, (job, done) in enumerate(zip(jobs, finished, strict=True))
    ]
    agents, envs, seeds = (
        len({getattr(job.request, field) for job in jobs}) for field in ("name", "env", "seed")
    )
    size = f"{agents} agent(s) × {envs} environment(s) × {seeds} seed(s) = {len(jobs):,} run(s)"
    steps = [job.request.bound_values().get("Experiment.steps") for job in jobs]
    if all(isinstance(count, int) for count in steps):
        may_end_early = "Experiment.episodes" in jobs[0].request.bound_values()
        size += f", {'at most ' * may_end_early}{sum(steps):,} environment steps"  # type: ignore[arg-type]
    return "\n".join([*lines, f"{size}; {sum(finished)} finished."])


def _require_distinct_agents(jobs: Sequence[Job]) -> None:
    """A binding for all runs overrides the configs, and may erase their differences."""
    first, seen = jobs[0].request, dict[str, str]()
    for request in (job.request for job in jobs):
        if (request.seed, request.env) == (first.seed, first.env):
            twin = seen.setdefault(request.fingerprint(), request.label)
            if twin != request.label:
                raise ConfigError(f"{twin} and {request.label} end up with the same bindings")


def read(
    kind: type[Plan], gin_files: Sequence[str], gin_params: Sequence[str]
) -> tuple[Plan, list[str]]:
    """The dataclass `kind` as the text binds it, and the lines that are for every run."""
    fields, name = [field.name for field in dataclasses.fields(kind)], kind.__name__  # type: ignore[arg-type]
    values, shared = {}, []
    for passage in gin_text.passages(gin_files, gin_params):
        for line in gin_text.statements(passage.text):
            if isinstance(line, config_parser.ImportStatement):
                shared.append(line.format())
            elif not isinstance(line, config_parser.BindingStatement):
                continue
            elif line.selector != name:
                shared.append(f"{gin_text.Key(*line[:3])} = {line.value!r}")
            elif line.arg_name in fields:
                values[line.arg_name] = line.value
            else:
                hint = suggestion(line.arg_name, fields)
                raise ConfigError(f"in {passage.source}: there is no {name}.{line.arg_name}{hint}")
    return kind(**values), shared


def _is_binding(entry: object) -> bool:
    return "=" in str(entry) and not str(entry).endswith(".gin")  # A run's folder may have one.


def _folder(request: Request) -> Path:
    names = [request.label, *([str(request.env)] if request.env else [])]
    return Path(*map(_folder_name, names), f"seed{request.seed}")


def _folder_name(text: str) -> str:
    """A digest tells apart the names that a slug would merge."""
    is_plain = slug(text) == re.sub(r"[ /:]", "-", text)
    return slug(text) if is_plain else f"{slug(text)}-{digest(text)}"
