"""Exporting a stored run."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from pe_agents import zoo
from pe_agents.config import loading
from pe_agents.envs import Environment, Masked
from pe_agents.envs.random_play import random_actions
from pe_agents.errors import ConfigError
from pe_agents.evaluation.trained import latest_weights, loaded
from pe_agents.exports import conversion, saved_model
from pe_agents.runs import files

_EXAMPLES = 16


def export(run: Path, output: Path, best: bool = False, format: str = "saved_model") -> None:
    if format not in (formats := ["saved_model", *conversion.CONVERTERS]):
        raise ConfigError(f"the format must be one of {formats}, not {format!r}")
    if format in conversion.CONVERTERS:
        if output.exists():
            raise ConfigError(f"{output} exists already: export to a new file")
        with tempfile.TemporaryDirectory() as scratch, loaded(run, (), best) as agent:
            export = Path(scratch, "policy")
            with loading.as_config_errors():
                saved_model.write(agent, export)
            conversion.write(export, format, _examples(agent.env), agent.env.first_action, output)
        return
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise ConfigError(f"{output} exists already: export to a new folder")
    folder, output = zoo.find(run), output.resolve()
    with loading.as_config_errors():
        if not best and latest_weights(folder).is_relative_to(folder.policy):
            with files.replacing(output) as partial:  # This needs no environment, nor its module.
                shutil.copytree(folder.policy, partial)
        else:
            with loaded(run, (), best) as agent:
                saved_model.write(agent, output)


def _examples(env: Environment) -> Iterator[conversion.Arrays]:
    """States of random play, each as a batch of one, by the names of an export's inputs."""
    rng, time_step = np.random.default_rng(0), env.restart(0)
    for _ in range(_EXAMPLES):
        observation, masks = time_step.observation, {}
        if isinstance(observation, Masked):
            own_entry = env.time_step_spec().observation.action_mask.name
            masks = dict.fromkeys({"action_mask", own_entry} - {None}, observation.action_mask)
            observation = observation.observation
        named = observation if isinstance(observation, Mapping) else {"observation": observation}
        yield {name: np.array(x[:1]) for name, x in {**named, **masks}.items()}
        time_step = env.advance(random_actions(env, time_step, rng)).time_step
