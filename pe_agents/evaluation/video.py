"""The start of one of a policy's episodes, as a GIF."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
import tensorflow as tf
from PIL import Image
from tf_agents.trajectories import StepType

from pe_agents.annotations import Range, require
from pe_agents.assembly.agent import Agent
from pe_agents.config import loading
from pe_agents.drivers.hosted import checked_step
from pe_agents.errors import ConfigError
from pe_agents.runs import files

MAX_STEPS = 5_000  # Pillow holds all of a GIF's pictures in memory.
_SMALLEST_SIDE = 200  # In pixels, for the longer one.


def require_valid(path: Path, steps: int) -> None:
    require("video_steps", steps, Annotated[int, Range(1, MAX_STEPS)])
    if path.suffix.lower() != ".gif":
        raise ConfigError(f"a video is a .gif file, which {path} is not")
    if not path.parent.is_dir():
        raise ConfigError(f"there is no folder {path.parent} for the video")
    if path.exists():
        raise ConfigError(f"{path} exists already: write the video to a new file")


def write(agent: Agent, seed: int, path: Path, steps: int) -> None:
    with loading.as_config_errors():
        env = agent.envs.for_evaluation(1)
        camera = env.camera(seed)
    agent.resources.callback(camera.close)
    policy = agent.policy(env)
    policy.reseed(seed)
    act = tf.function(policy.action, autograph=False)

    time_step, pictures = env.restart(seed), list[Image.Image]()
    for _ in range(steps):
        action = np.asarray(act(time_step).action)
        outcome, time_step, _ = checked_step(env, action)
        if pictures and outcome.step_type[0] == StepType.LAST:
            break  # The camera would show the next episode.
        pictures.append(_picture(camera.follow(action)))

    # A GIF counts in hundredths of a second, and browsers slow a single one down.
    duration = 10 * max(round(100 / camera.steps_per_second), 2)
    with loading.as_config_errors(), files.replacing(path) as partial:
        pictures[0].save(
            partial, "GIF", append_images=pictures[1:], save_all=True, duration=duration, loop=0
        )


def _picture(frame: np.ndarray) -> Image.Image:
    if frame.dtype.kind == "f" and frame.max() <= 1:  # As MinAtar's are.
        frame = 255 * frame
    zoom = math.ceil(_SMALLEST_SIDE / max(frame.shape[:2]))
    pixels = np.uint8(frame.clip(0, 255).round()).repeat(zoom, axis=0).repeat(zoom, axis=1)
    return Image.fromarray(pixels).quantize()
