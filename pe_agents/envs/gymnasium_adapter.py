"""Gymnasium's vector environments behind the project's interface."""

import abc
import copy
import functools
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gin
import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium.vector import AutoresetMode, VectorEnv
from tf_agents.trajectories import StepType, TimeStep, time_step_spec
from tf_agents.typing import types

from pe_agents.envs import spaces
from pe_agents.envs.interface import Camera, Environment, Step
from pe_agents.errors import ConfigError, require_integer

# An endless episode would keep one head acting, and an evaluation running, for ever.
DEFAULT_TIME_LIMIT = 10_000


class VectorAdapter(Environment):
    """Adapts a `VectorEnv` that resets in `SAME_STEP` mode. Time steps are NumPy arrays."""

    def __init__(self, name: str, envs: VectorEnv, observation_space: gymnasium.Space) -> None:
        self.name = name
        self.batch_size = envs.num_envs
        self._envs = envs
        self._action_spec = spaces.action_spec(envs.single_action_space, name)
        self._observation_spec = spaces.observation_spec(observation_space, name)
        self.first_action = int(envs.single_action_space.start)  # type: ignore[attr-defined]

    @abc.abstractmethod
    def _convert(self, observation: Any) -> types.NestedArray:
        """A new copy of an observation, or of a batch of them, in the spec's form."""

    def time_step_spec(self) -> TimeStep:
        return time_step_spec(self._observation_spec)

    def action_spec(self) -> types.BoundedTensorSpec:
        return self._action_spec

    def restart(self, seed: int) -> TimeStep:
        observation, self._info = self._envs.reset(seed=int(seed))
        zeros = np.zeros(self.batch_size, np.float32)
        first = np.full(self.batch_size, StepType.FIRST)
        return TimeStep(first, zeros, zeros + 1, self._convert(observation))

    def advance(self, action: np.ndarray) -> Step:
        observation, reward, terminated, truncated, self._info = self._step(action)
        ended = terminated | truncated
        observation = final = self._convert(observation)
        if ended.any():
            final = tf.nest.map_structure(np.copy, observation)
            for index in np.flatnonzero(ended):
                last = self._convert(self._info["final_obs"][index])
                for batch, entry in zip(tf.nest.flatten(final), tf.nest.flatten(last), strict=True):
                    batch[index] = entry

        reward = reward.astype(np.float32)
        outcome = TimeStep(
            np.where(ended, StepType.LAST, StepType.MID), reward, np.float32(~terminated), final
        )
        time_step = TimeStep(
            np.where(ended, StepType.FIRST, StepType.MID),
            np.where(ended, 0, reward),
            np.ones_like(reward),
            observation,
        )
        return Step(outcome, time_step, {"return": reward})

    def close(self) -> None:
        self._envs.close()

    def _step(self, action: np.ndarray) -> tuple:
        return self._envs.step(self._own(action))

    def _own(self, action: np.ndarray) -> np.ndarray:
        """An action as the environment itself calls it."""
        action = np.asarray(action, np.int64)
        if action.min() < 0 or action.max() > self._action_spec.maximum:  # ALE would hang.
            raise ValueError(f"actions must be from 0 to {self._action_spec.maximum}: {action}")
        return action + self.first_action


@gin.configurable(module="pe_agents", denylist=["env_id", "batch_size"])
class Gymnasium(VectorAdapter):
    """Copies of any registered Gymnasium environment with discrete actions.

    Args:
        kwargs: The environment's own arguments.
        wrappers: Applied to each copy, in order.
        max_episode_steps: By default the environment's own limit, or else 10,000.
        asynchronous: Steps each copy in a process of its own, for slow environments.
    """

    def __init__(
        self,
        env_id: str,
        batch_size: int = 1,
        kwargs: Mapping[str, Any] | None = None,
        wrappers: Sequence[Callable[[gymnasium.Env], gymnasium.Wrapper]] = (),
        max_episode_steps: int | None = None,
        asynchronous: bool = False,
    ) -> None:
        if max_episode_steps is None:
            max_episode_steps = gymnasium.spec(env_id).max_episode_steps or DEFAULT_TIME_LIMIT
        require_integer("Gymnasium.max_episode_steps", max_episode_steps)
        self._make = functools.partial(
            gymnasium.make_vec,
            env_id,
            batch_size,
            vectorization_mode="async" if asynchronous else "sync",
            vector_kwargs={"autoreset_mode": AutoresetMode.SAME_STEP},
            wrappers=[*wrappers, functools.partial(_Guard, main_process=os.getpid())],
            max_episode_steps=max_episode_steps,
            **(kwargs or {}),
        )
        envs = self._make()
        try:
            super().__init__(env_id, envs, envs.single_observation_space)
        except ConfigError:
            envs.close()
            raise

    def camera(self, seed: int) -> Camera:
        if "rgb_array" not in self._envs.metadata.get("render_modes", ()):
            return super().camera(seed)
        twin = self._make(render_mode="rgb_array")
        twin.reset(seed=seed)
        twin.render()  # Fails now if a drawing library is missing.

        def follow(action: np.ndarray) -> np.ndarray:
            twin.step(self._own(action))
            return np.asarray(twin.render())[0]

        return Camera(follow, twin.metadata.get("render_fps") or 30, twin.close)

    def _convert(self, observation: Any) -> types.NestedArray:
        specs = self._observation_spec
        if isinstance(specs, dict):
            return {key: _as_array(observation[key], spec) for key, spec in specs.items()}
        return _as_array(observation, specs)


class _Guard(gymnasium.Wrapper):
    """Protects each copy from two hazards of vector environments."""

    def __init__(self, env: gymnasium.Env, main_process: int) -> None:
        super().__init__(env)
        if os.getpid() != main_process:
            # Ctrl-C reaches workers too, and they must outlive the run's last chunk.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)

    def step(self, action: Any) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:  # The reset that follows may reuse the array.
            observation = copy.deepcopy(observation)
        return observation, reward, terminated, truncated, info


def _as_array(value: Any, spec: tf.TensorSpec) -> np.ndarray:
    return np.array(value, spec.dtype.as_numpy_dtype)
