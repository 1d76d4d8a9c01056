"""A Gymnasium environment for a plain TF-Agents loop."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.environments import PyEnvironment, TFPyEnvironment
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import TimeStep
from tf_agents.typing import types

from pe_agents.annotations import Whole, checked
from pe_agents.envs import registry
from pe_agents.envs.gymnasium_adapter import Copies, Gymnasium


@checked
class GymnasiumPyEnvironment(PyEnvironment):
    """A batch of copies, with the checks that a run has. Actions count from 0.

    A time limit ends an episode with a discount of 1. As TF-Agents expects, the step after an
    episode's last ignores its action and begins the next.

    Args:
        env: An id, a class, a function that makes one, or an instance to copy.
        action_masks: If the environment offers masks, observations are `Masked` pairs.
        options: Those of `Gymnasium`, such as `max_episode_steps`.
    """

    def __init__(
        self,
        env: Any,
        batch_size: Copies = 1,
        seed: Whole = 0,
        action_masks: bool = True,
        **options: Any,
    ) -> None:
        super().__init__()
        source = registry.registered_name(env) if isinstance(env, str) else env
        # Each on its own, since one that has ended sits out a step.
        self._copies = [Gymnasium(source, **options) for _ in range(batch_size)]
        self._seeds = np.random.default_rng(seed)
        for copy in self._copies:
            copy.restart(0)
            if action_masks and copy.offers_action_masks():
                copy.use_action_masks()
        self.tensor_spec = self._copies[0].time_step_spec()

    @property
    def batched(self) -> bool:
        return True

    @property
    def batch_size(self) -> int:
        return len(self._copies)

    def observation_spec(self) -> types.NestedArraySpec:
        return tensor_spec.to_nest_array_spec(self.tensor_spec.observation)

    def action_spec(self) -> types.NestedArraySpec:
        return tensor_spec.to_nest_array_spec(self._copies[0].action_spec())

    def close(self) -> None:
        for copy in self._copies:
            copy.close()

    def _reset(self) -> TimeStep:
        self._next_episodes: dict[int, TimeStep] = {}  # Of the copies that have just ended.
        return _joined([copy.restart(self._seeds.integers(2**31)) for copy in self._copies])

    def _step(self, action: np.ndarray) -> TimeStep:
        shape = self._copies[0].action_spec().shape
        waiting, self._next_episodes, time_steps = self._next_episodes, {}, []
        for index, own in enumerate(np.reshape(action, [self.batch_size, 1, *shape])):
            if index in waiting:
                time_steps.append(waiting[index])
                continue
            outcome, following, _ = self._copies[index].advance(own)
            time_steps.append(outcome)
            if outcome.is_last()[0]:
                self._next_episodes[index] = following
        return _joined(time_steps)


class GymnasiumTFEnvironment(TFPyEnvironment):
    """The same as a `TFEnvironment`. It takes the arguments of `GymnasiumPyEnvironment`."""

    def __init__(self, env: Any, batch_size: int = 1, **options: Any) -> None:
        super().__init__(GymnasiumPyEnvironment(env, batch_size, **options))

    def time_step_spec(self) -> TimeStep:
        return self.pyenv.tensor_spec  # Unlike an array's spec, it tells categories from amounts.

    def observation_spec(self) -> types.NestedTensorSpec:
        return self.time_step_spec().observation


def _joined(time_steps: list[TimeStep]) -> TimeStep:
    return tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *time_steps)
