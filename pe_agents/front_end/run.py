"""A run's folder, as an object."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pe_agents import api, registry
from pe_agents.callbacks import Callback
from pe_agents.config import stored
from pe_agents.config.request import PathLike
from pe_agents.errors import ConfigError, suggestion
from pe_agents.front_end.settings import require_keywords
from pe_agents.runs.folder import RunFolder

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from matplotlib.axes import Axes

    from pe_agents.exports.serving import Policy


class Run(os.PathLike):
    """A run, however it was trained. It can be passed wherever a folder can.

    Args:
        root_dir: Its folder.
        env: Needed only if the folder cannot name it, as when it was defined in a notebook. So is
            a `network=` or a rule of your own, by the keyword that it had in the agent.
    """

    def __init__(self, root_dir: PathLike, env: Any = None, **objects: Any) -> None:
        self.path = Path(root_dir).absolute()
        self._folder = RunFolder(self.path)
        self._folder.read_summary()
        self._policy: tuple[int, Policy] | None = None
        objects |= {} if env is None else {"env": env}
        self._objects = self._standing_in(objects) if objects else {}

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self) -> str:
        summary = self.summary
        score = summary.get("eval_return")
        return (
            f"<Run of {summary['name']} on {summary['environment']}: {summary['env_steps']:,} steps"
            f"{'' if score is None else f', return {score:.5g}'}, in {self.path}>"
        )

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        return self._folder.read_summary()

    @property
    def metrics(self) -> "pd.DataFrame":
        """What `metrics.csv` holds."""
        import pandas as pd

        if not self._folder.metrics.is_file():
            raise ConfigError(f"{self.path} has no {self._folder.metrics.name}")
        return pd.read_csv(self._folder.metrics)

    @property
    def policy(self) -> "Policy":
        """What `load` gives. It is loaded again once the run has trained further."""
        written = self._folder.summary.stat().st_mtime_ns
        if self._policy is None or self._policy[0] != written:
            self._policy = written, api.load(self.path)
        return self._policy[1]

    def learn(
        self, steps: int | None = None, *, callbacks: Sequence[Callback] = (), quiet: bool = False
    ) -> "Run":
        """Trains on, until the whole run has `steps` steps. By default it finishes as planned."""
        options: dict[str, Any] = {"steps": steps, "callbacks": callbacks, "quiet": quiet}
        with self._with_objects(refuse_edits=True):
            api.train(self._folder.config, root_dir=self.path, **options)
        return self

    def evaluate(
        self,
        episodes: int | None = None,
        *,
        bindings: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> "dict[str, dict[str, np.ndarray]]":
        """What `pe_agents.evaluate` gives, whose `baselines` and other options it takes."""
        parameters = inspect.signature(api.evaluate).parameters.values()
        known = [x.name for x in parameters if x.kind is x.KEYWORD_ONLY]
        require_keywords("evaluate", options, ["bindings", *known])
        with self._with_objects():
            return api.evaluate(self.path, bindings or (), episodes=episodes, **options)

    def export(self, output: PathLike, *, best: bool = False, format: str | None = None) -> None:
        """Writes the policy as `pe_agents.export` does."""
        with self._with_objects():
            api.export(self.path, output, best=best, format=format)

    def plot(self, score: str = "return", *, ax: "Axes | None" = None) -> "Axes":
        """Draws the learning curve with pyplot. To compare runs, pass one's axes to the next."""
        from pe_agents.front_end import curve

        return curve.draw(self.metrics, score, self.summary, ax)

    @contextlib.contextmanager
    def _with_objects(self, refuse_edits: bool = False) -> Iterator[None]:
        registry.load()
        from pe_agents.config import objects
        from pe_agents.front_end import edits

        own = objects.stored_in(stored.bound_values(self._folder))
        own = {keyword: x for keyword, x in own.items() if keyword not in self._objects}
        with edits.watching(own) as edited, objects.given(self._objects):
            for keyword in edited:
                if refuse_edits:
                    raise objects.edit_refusal(self.path, keyword)
                message = f"{keyword}, or a value that it reads, has changed since this run began"
                warnings.warn(message, stacklevel=4)
            yield

    def _standing_in(self, given: dict[str, Any]) -> dict[str, Any]:
        registry.load()
        from pe_agents.config import objects
        from pe_agents.front_end import environments

        bound = stored.bound_values(self._folder)
        if isinstance(env := given.get("env"), str) and env == bound["Experiment.environment"]:
            del given["env"]
        elif env is not None and "Gymnasium.env" in bound:
            given["env"] = environments.as_source(env)
        wanted = objects.stored_in(bound)
        for keyword, value in given.items():
            if keyword not in wanted:
                hint = suggestion(keyword, wanted) or ": its config.gin says what it uses"
                raise ConfigError(f"{self.path} takes no {keyword}{hint}")
            objects.warn_if_edited(value, *wanted[keyword])
        return given
