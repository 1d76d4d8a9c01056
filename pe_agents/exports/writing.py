"""Exporting a stored run."""

import contextlib
import tempfile
from pathlib import Path

from pe_agents.config import loading
from pe_agents.errors import ConfigError
from pe_agents.evaluation.trained import latest_weights, loaded
from pe_agents.exports import conversion, saved_model
from pe_agents.exports.loading import Export
from pe_agents.runs.finding import find


def export(run: Path, output: Path, best: bool = False, format: str = "saved_model") -> None:
    if format not in (formats := ["saved_model", *conversion.CONVERTERS]):
        raise ConfigError(f"the format must be one of {formats}, not {format!r}")
    is_file = format in conversion.CONVERTERS
    if output.exists() and (is_file or not output.is_dir() or any(output.iterdir())):
        raise ConfigError(f"{output} exists already: export to a new path")
    source = _latest(run, best)
    if is_file:
        conversion.write(source, format, output)
        return
    with loading.as_config_errors():
        saved_model.save(source.state(), source.signatures, source.description, output.resolve())


def _latest(run: Path, best: bool) -> Export:
    """A finished run's own export needs no environment, nor its module."""
    folder = find(run)
    if folder.exists() and not latest_weights(folder).is_relative_to(folder.policy):
        with tempfile.TemporaryDirectory() as scratch, loaded(run, (), best) as agent:
            with loading.as_config_errors():
                saved_model.write(agent, Path(scratch, "policy"))
            return Export(Path(scratch, "policy"))
    source = Export(run, best)
    if source.description is None:  # An older one gains it, if the environment is still there.
        with contextlib.suppress(ConfigError), loaded(run, ()) as agent:
            source.describe(saved_model.describe(agent))
    return source
