"""Gymnasium's vector environments behind the project's interface."""

import abc
import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import gin
import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from tf_agents.trajectories import StepType, TimeStep, time_step_spec
from tf_agents.typing import types

from pe_agents import limits
from pe_agents.annotations import Count, Range, checked
from pe_agents.envs import global_generators, info_scores, rewards, sources, spaces
from pe_agents.envs.checked_copy import CheckedCopy, raise_any_fault
from pe_agents.envs.groups import episode_numbers
from pe_agents.envs.interface import Camera, Environment, Masked, Step
from pe_agents.envs.normalization import OBSERVATIONS, REWARDS, Normalization, PooledStatistics
from pe_agents.envs.workers import Workers
from pe_agents.envs.wrappers import MASK_INFO, ActionMasks, resolve
from pe_agents.errors import ConfigError
from pe_agents.runtime.actions import ActionLayout
from pe_agents.runtime.seeds import derive

_USUAL_MASK_KEY = "action_mask"
# By whether the episode has ended.
_OUTCOME_TYPES = np.array([StepType.MID, StepType.LAST])
_NEXT_TYPES = np.array([StepType.MID, StepType.FIRST])

Copies = Annotated[int, Range(1, limits.HOSTED_ENVS)]


class VectorAdapter(Environment):
    """Adapts a `VectorEnv` that resets in `SAME_STEP` mode. Time steps are NumPy arrays."""

    def __init__(self, name: str, envs: VectorEnv, observation_space: gymnasium.Space) -> None:
        self.name = name
        self.batch_size = envs.num_envs
        self.observation_space = observation_space
        self._envs = envs
        self._action_spec = spaces.action_spec(envs.single_action_space, name)
        self._layout = ActionLayout.of(self._action_spec)
        self._observation_spec = spaces.observation_spec(observation_space, name)
        self.first_action = spaces.first_action(envs.single_action_space)

    @abc.abstractmethod
    def _convert(self, observation: Any) -> types.NestedArray:
        """A new copy of an observation, or of a batch of them, in the spec's form."""

    def time_step_spec(self) -> TimeStep:
        return time_step_spec(self._observation_spec)

    def action_spec(self) -> types.BoundedTensorSpec:
        return self._action_spec

    def restart(self, seed: int) -> TimeStep:
        observation, self._info = self._reset(int(seed))
        raise_any_fault(self._info)
        zeros = np.zeros(self.batch_size, np.float32)
        first = np.full(self.batch_size, StepType.FIRST)
        return TimeStep(first, zeros, zeros + 1, self._convert(observation))

    def advance(self, action: np.ndarray) -> Step:
        observation, reward, terminated, truncated, self._info = self._step(action)
        raise_any_fault(self._info)
        ended = terminated | truncated
        observation = final = self._convert(observation)
        if ended.any():
            final = tf.nest.map_structure(np.copy, observation)
            for index in np.flatnonzero(ended):
                last = self._convert(self._info["final_obs"][index])
                for batch, entry in zip(tf.nest.flatten(final), tf.nest.flatten(last), strict=True):
                    batch[index] = entry

        reward = reward.astype(np.float32)
        outcome = TimeStep(_OUTCOME_TYPES.take(ended), reward, np.float32(~terminated), final)
        time_step = TimeStep(
            _NEXT_TYPES.take(ended), np.where(ended, 0, reward), np.ones_like(reward), observation
        )
        return Step(outcome, time_step, {"return": reward})

    def close(self) -> None:
        self._envs.close()

    def _reset(self, seed: int) -> tuple:
        return self._envs.reset(seed=seed)

    def _step(self, action: np.ndarray) -> tuple:
        return self._envs.step(self._own(action))

    def _own(self, action: np.ndarray) -> np.ndarray:
        """An action as the environment itself calls it."""
        action = np.asarray(action, np.int64)
        if not self._layout.holds(action):  # ALE would hang.
            raise ValueError(f"actions must be from 0 to {self._action_spec.maximum}: {action}")
        return (action + self.first_action).astype(self._envs.single_action_space.dtype)


@gin.configurable(module="pe_agents", denylist=["batch_size", "seed"])
@checked
class Gymnasium(VectorAdapter):
    """Copies of a Gymnasium environment with discrete actions.

    Args:
        env: A registered id, a class, a function that makes one, or an instance to copy.
        kwargs: The environment's own arguments.
        wrappers: Applied to each copy, in order. Each is a reference or a dotted path, alone
            or in a pair with its arguments.
        max_episode_steps: By default the environment's own limit, or else 10,000.
        asynchronous: Steps each copy in a process of its own, for slow environments.
        action_mask_key: Where a `Dict` observation or `info` may hold an action mask.
        drop_entries: Keys of a `Dict` observation, or indices of a `Tuple`, to leave out.
        scores: Entries of `info` to log and evaluate, each with how an episode sums it up:
            'last', 'sum', 'mean', 'max' or 'min'.
        raw_return: Whether `return` adds up the reward beneath all wrappers, or else the one
            that the agent learns from.
    """

    def __init__(
        self,
        env: Any,
        batch_size: Copies = 1,
        kwargs: Mapping[str, Any] | None = None,
        wrappers: Sequence[Any] = (),
        max_episode_steps: Count | None = None,
        asynchronous: bool = False,
        action_mask_key: str = _USUAL_MASK_KEY,
        drop_entries: Sequence[str | int] = (),
        scores: Mapping[str, str] | None = None,
        raw_return: bool = True,
        seed: int = 0,
    ) -> None:
        del seed  # A run offers its own to any environment. Here only `restart`'s counts.
        info_scores.require_valid(scores or {})
        self.score_names = ("return", *(scores or ()))
        self._mask_key = action_mask_key
        self._mask_spec: tf.TensorSpec | None = None
        make_own, name = sources.factory(env, max_episode_steps), sources.name_of(env)

        def make_copy(seed: int, **options: Any) -> CheckedCopy:
            def make() -> gymnasium.Env:
                env = make_own(**{**(kwargs or {}), **options})
                for wrap in map(resolve, wrappers):
                    env = wrap(env)
                env = rewards.with_raw_rewards(env) if raw_return else env
                env = spaces.with_flat_entries(spaces.without_entries(env, drop_entries), name)
                env = info_scores.InfoScores(env, scores) if scores else env
                return ActionMasks(env, action_mask_key)

            return CheckedCopy(make, name, seed)

        seeds = np.random.randint(2**30, size=batch_size).tolist()
        self._make_first = functools.partial(make_copy, seeds[0])
        # Whatever must be refused is, before the other copies take memory.
        with global_generators.kept(), contextlib.closing(self._make_first()) as first:
            name = name if isinstance(env, str) else sources.name_of(first)
            observation_spec = spaces.observation_spec(first.observation_space, name)
            spaces.action_spec(first.action_space, name)
            spaces.require_batch("Experiment.num_envs", batch_size, observation_spec)
            if normalizer := first.normalizers.get(OBSERVATIONS):
                self.normalization = Normalization(first, normalizer)
            if normalizer := first.normalizers.get(REWARDS):
                self.reward_statistics = PooledStatistics(normalizer)
        self._is_following, self._group_size = False, 1
        makers = [lambda seed=seed: make_copy(seed).matching(first) for seed in seeds]
        vector = Workers if asynchronous else SyncVectorEnv
        with global_generators.kept():
            envs = vector(makers, copy=False, autoreset_mode=AutoresetMode.SAME_STEP)
        super().__init__(name, envs, envs.single_observation_space)

    def follow(self, normalization: Normalization) -> None:
        if self.normalization is not None:
            self.normalization, self._is_following = normalization, True

    def limit_episodes(self, quotas: np.ndarray) -> None:
        self._envs.set_attr("episodes_left", quotas.tolist())  # type: ignore[attr-defined]

    def offers_action_masks(self) -> bool:
        is_offered = self._mask_source() is not None
        if not is_offered and self._mask_key != _USUAL_MASK_KEY:
            raise ConfigError(f"neither its observation nor its info has {self._mask_key!r}")
        return is_offered

    def use_action_masks(self) -> None:
        self._envs.set_attr("reports_masks", True)  # type: ignore[attr-defined]
        if self._mask_source() == "observation":
            self._mask_spec = self._observation_spec.pop(self._mask_key)
            if self._mask_spec.shape.rank > 1:
                raise ConfigError(f"the entry {self._mask_key!r} must be flat, to be a mask")
        else:
            self._mask_spec = tf.TensorSpec([self._layout.width], tf.bool)

    def play_in_groups(self, size: int) -> None:
        self._group_size = size

    def time_step_spec(self) -> TimeStep:
        if self._mask_spec is None:
            return super().time_step_spec()
        return time_step_spec(Masked(self._observation_spec, self._mask_spec))

    def restart(self, seed: int) -> TimeStep:
        for key, statistics in self._statistics().items():
            if (known := statistics.known()) is not None:
                self._envs.call("load_statistics", key, known, self._is_following)  # type: ignore[attr-defined]
        self._seed, self._latest_episode = seed, -1
        with global_generators.kept():
            time_step = super().restart(seed)
        if self._mask_spec is None:
            return time_step
        return self._masked(time_step, self._info[MASK_INFO])

    def advance(self, action: np.ndarray) -> Step:
        with global_generators.kept():
            outcome, time_step, scores = super().advance(action)
        final_info = self._info.get("final_info", {})  # Each has zeros where the other counts.
        if raw := [x[rewards.INFO] for x in (self._info, final_info) if rewards.INFO in x]:
            scores["return"] = np.sum(raw, axis=0, dtype=np.float32)
        if own := self.score_names[1:]:
            zeros = np.zeros([self.batch_size, len(own)])
            scores |= zip(own, final_info.get(info_scores.INFO, zeros).T, strict=True)
        for key, statistics in () if self._is_following else self._statistics().items():
            statistics.pool(self._info[key])
        if self._mask_spec is None:
            return Step(outcome, time_step, scores)
        masks = final = self._info[MASK_INFO]
        if (ended := outcome.step_type == StepType.LAST).any():
            final = np.where(ended[:, None], final_info[MASK_INFO], masks)
        return Step(self._masked(outcome, final), self._masked(time_step, masks), scores)

    @global_generators.kept()
    def camera(self, seed: int) -> Camera:
        if "rgb_array" not in self._envs.metadata.get("render_modes", ()):
            return super().camera(seed)
        options = {} if self._envs.render_mode == "rgb_array" else {"render_mode": "rgb_array"}
        twin = SyncVectorEnv(
            [lambda: self._make_first(**options)],
            autoreset_mode=AutoresetMode.SAME_STEP,
        )
        twin.reset(seed=seed)
        twin.render()  # Fails now if a drawing library is missing.

        @global_generators.kept()
        def follow(action: np.ndarray) -> np.ndarray:
            twin.step(self._own(action))
            return np.asarray(twin.render())[0]

        return Camera(follow, twin.metadata.get("render_fps") or 30, twin.close)

    def _reset(self, seed: int) -> tuple:
        if self._group_size == 1:
            return super()._reset(seed)
        observation, info = self._reset_in_groups(np.ones(self.batch_size, bool))
        raise_any_fault(info)
        for entry in tf.nest.flatten(observation):
            by_group = entry.reshape(self.batch_size // self._group_size, self._group_size, -1)
            if (by_group != by_group[:, :1]).any():
                raise ConfigError(
                    f"{self.name} begins differently from one seed, so it cannot play in groups: "
                    "call super().reset(seed=seed), and draw from self.np_random"
                )
        return observation, info

    def _step(self, action: np.ndarray) -> tuple:
        observation, reward, terminated, truncated, info = super()._step(action)
        if self._group_size > 1 and (ended := terminated | truncated).any():
            raise_any_fault(info)
            # A copy resets itself as it ends, but only here is the order of all ends known.
            observation, news = self._reset_in_groups(ended)
            raise_any_fault(news)
            if MASK_INFO in news:
                info[MASK_INFO][ended] = news[MASK_INFO][ended]
        return observation, reward, terminated, truncated, info

    def _reset_in_groups(self, copies: np.ndarray) -> tuple:
        numbers = episode_numbers(self._latest_episode, copies, self._group_size).numpy().tolist()
        self._latest_episode = numbers[-1]
        seeds: Any = [derive(self._seed, number // self._group_size) for number in numbers]
        return self._envs.reset(seed=seeds, options={"reset_mask": copies})

    def _convert(self, observation: Any) -> types.NestedArray:
        specs = self._observation_spec
        if isinstance(specs, dict):
            return {key: _as_array(observation[key], spec) for key, spec in specs.items()}
        return _as_array(observation, specs)

    def _statistics(self) -> dict[str, PooledStatistics]:
        by_key = {OBSERVATIONS: self.normalization, REWARDS: self.reward_statistics}
        return {key: x for key, x in by_key.items() if x is not None}

    def _mask_source(self) -> str | None:
        return self._envs.get_attr("mask_source")[0]  # type: ignore[attr-defined]

    def _masked(self, time_step: TimeStep, masks: np.ndarray) -> TimeStep:
        observation = Masked(time_step.observation, _as_array(masks, self._mask_spec))
        return time_step._replace(observation=observation)


def _as_array(value: Any, spec: tf.TensorSpec) -> np.ndarray:
    return np.array(value, spec.dtype.as_numpy_dtype)
