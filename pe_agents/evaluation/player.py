"""The configured environment and algorithm, built from gin's current bindings."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from networks.torsos import is_image
from pe_agents import devices, envs, runtime, seeds, xla, xla_thread
from pe_agents.agents import Algorithm, Exploration, Setup
from pe_agents.agents.policies import ExportablePolicy
from pe_agents.config import loading
from pe_agents.config.settings import EnvironmentSource, Evaluation, Experiment, Schedule
from pe_agents.envs import Environment, TensorEnvironment
from pe_agents.envs.random_play import first_actions
from pe_agents.envs.spaces import require_batch
from pe_agents.errors import ConfigError, EnvironmentFault, one_line, require_number
from pe_agents.evaluation import saved_model
from pe_agents.replay import Layout, Replay, RingReplay

UNUSED_MASKS = "It offers action masks: to obey them, bind Experiment.action_masks=True"
_LEAST_BATCH_VALUES_FOR_GPU = 50_000
_MAX_HOSTED_EVALUATION_ENVS = 16
_MAX_COMPILED_EVALUATION_ENVS = 2_000


def _unused_replay(layout: Layout) -> Replay:
    """Costs an algorithm that only plays no memory."""
    return RingReplay(dataclasses.replace(layout, capacity=1))


class Player:
    """An algorithm, and what is needed to evaluate and export it."""

    def __init__(
        self,
        resources: contextlib.ExitStack,
        make_replay: Callable[[Layout], Replay] = _unused_replay,
    ) -> None:
        """`resources` takes over whatever must be closed."""
        self.resources = resources
        self.experiment = experiment = Experiment()
        self.schedule = Schedule()
        self.evaluation = Evaluation()
        resources.callback(xla_thread.release)
        resources.enter_context(runtime.exact_float32())
        resources.enter_context(xla.allowed(experiment.jit_compile is not False))
        self.device = devices.find(experiment.device or "CPU")

        keras.utils.set_random_seed(seeds.derive(experiment.seed, "weights"))
        with tf.device(self.device), loading.recording_reads() as self.env_settings:
            self.env = self._environment(experiment.environment, experiment.num_envs)
        self._offers_masks = self.env.offers_action_masks()
        self.has_compiled_env = isinstance(self.env, TensorEnvironment)
        self.spares_gpu = experiment.device is None and "GPU:0" in devices.present()
        if self.spares_gpu and self._gains_from_gpu():
            self.device, self.spares_gpu = "GPU:0", False
        self.on_gpu = self.device.startswith("GPU")
        resources.enter_context(tf.device(self.device))
        self.mixed_precision = _or_default(experiment.mixed_precision, self._suits_bfloat16())
        self.algorithm = self._algorithm(make_replay, self.mixed_precision)
        self.jit_compile = self._uses_xla(self.algorithm.network)

    @property
    def ignores_masks(self) -> bool:
        return self._offers_masks and not self.experiment.action_masks

    @property
    def device_notice(self) -> str:
        advice = " (a GPU is unlikely to be faster at this size: see Experiment.device)"
        return devices.describe(self.device) + advice * self.spares_gpu

    @property
    def mask_notice(self) -> str | None:
        if self.ignores_masks:
            return f"ignored, so any action of {self.env.name} may be played. {UNUSED_MASKS}"
        if self.experiment.action_masks:
            return "obeyed" if self._offers_masks else "none offered at reset"
        return None

    def require_hosted(self) -> None:
        if self.has_compiled_env:
            raise ConfigError(f"{self.env.name} runs compiled with its learner, without actors")
        if self.env.normalization is not None:
            raise ConfigError("actors cannot share the statistics of NormalizeObservation")

    def policy(self, env: Environment, algorithm: Algorithm | None = None) -> ExportablePolicy:
        specs = (env.time_step_spec(), env.action_spec())
        policy = (algorithm or self.algorithm).policy(*specs, self.evaluation.epsilon)
        if not isinstance(policy, ExportablePolicy):
            raise ConfigError(
                f"an algorithm's policy must be an ExportablePolicy, not {type(policy).__name__}"
            )
        return policy

    def export(self, path: Path) -> None:
        """In float32, which is fast on any device."""
        algorithm = self.algorithm
        if self.mixed_precision:
            algorithm = self._algorithm(_unused_replay, mixed_precision=False)
            algorithm.network.set_weights(self.algorithm.network.get_weights())
        signatures = self.policy(self.env, algorithm).signatures(self.env.first_action)
        normalization = self.env.normalization
        # Format 1 kept no statistics, and its exports take the normalised observation.
        if (
            normalization is not None
            and normalization.is_last
            and normalization.known() is not None
        ):
            signatures = {k: saved_model.after(normalization, x) for k, x in signatures.items()}
        saved_model.write(self.trained_state(algorithm), signatures, path)

    def trained_state(self, algorithm: Algorithm | None = None) -> dict[str, Any]:
        """All that playing needs, by its name in checkpoints and exports alike."""
        state = {"weights": list((algorithm or self.algorithm).network.weights)}
        if self.env.normalization is not None:
            state["observation_statistics"] = self.env.normalization.statistics
        return state

    def evaluation_env(self, episodes: int) -> Environment:
        compiled = self.has_compiled_env
        limit = _MAX_COMPILED_EVALUATION_ENVS if compiled else _MAX_HOSTED_EVALUATION_ENVS
        source = self.evaluation.environment or self.experiment.environment
        env = self._environment(source, min(episodes, limit))
        if self.env.normalization is not None:
            env.follow(self.env.normalization)
        return env

    def _algorithm(
        self, make_replay: Callable[[Layout], Replay], mixed_precision: bool
    ) -> Algorithm:
        experiment, schedule, env = self.experiment, self.schedule, self.env
        optimizer = experiment.optimizer()
        require_number("the optimiser's learning_rate", float(optimizer.learning_rate))
        require_batch("Schedule.batch_size", schedule.batch_size, env.time_step_spec().observation)
        layout = Layout(
            env.time_step_spec().observation,
            experiment.replay_capacity,
            schedule.batch_size,
            experiment.num_envs,
            frame_stack=env.frame_stack,
            action_spec=env.action_spec(),
            info_spec=(),
        )

        def replay_with(**fields: Any) -> Replay:
            replay = make_replay(dataclasses.replace(layout, **fields))
            self.resources.callback(replay.close)
            return replay

        setup = Setup(
            time_step_spec=env.time_step_spec(),
            action_spec=env.action_spec(),
            num_envs=experiment.num_envs,
            network=experiment.network,
            optimizer=optimizer,
            exploration=Exploration(),
            batch_size=schedule.batch_size,
            update_every_steps=schedule.update_every_steps,
            target_period_steps=schedule.target_period_steps,
            seed=seeds.derive(experiment.seed, "agent"),
            backup=experiment.backup() if experiment.backup else None,
            prioritization=experiment.prioritization() if experiment.prioritization else None,
            make_replay=replay_with,
            uses_xla=self._uses_xla,
            prefetch=not self.has_compiled_env and _or_default(experiment.prefetch, self.on_gpu),
        )
        with runtime.precision(mixed_precision), runtime.seeded_layers():
            algorithm = experiment.agent(setup)
        if not isinstance(algorithm, Algorithm):
            raise ConfigError(f"Experiment.agent must build an Algorithm, not {algorithm!r}")
        return algorithm

    def _gains_from_gpu(self) -> bool:
        """A compiled loop would wait for it at every step, and small batches barely use it."""
        leaves = tf.nest.flatten(self.env.time_step_spec().observation)
        values = self.schedule.batch_size * sum(leaf.shape.num_elements() for leaf in leaves)
        return not self.has_compiled_env and values >= _LEAST_BATCH_VALUES_FOR_GPU

    def _uses_xla(self, network: keras.Model) -> bool:
        convolves = any(isinstance(x, keras.layers.Conv2D) for x in network.submodules)
        return _or_default(self.experiment.jit_compile, self.on_gpu or not convolves)

    def _suits_bfloat16(self) -> bool:
        """A network must say that it is written for it."""
        is_written_for_it = getattr(self.experiment.network, "suits_mixed_precision", False)
        sees_images = any(map(is_image, tf.nest.flatten(self.env.time_step_spec().observation)))
        return is_written_for_it and sees_images and devices.has_bfloat16(self.device)

    def _environment(self, source: EnvironmentSource, batch_size: int) -> Environment:
        if isinstance(source, str):
            env = envs.make(source, batch_size, self.experiment.seed)
        else:
            env = source(batch_size=batch_size, seed=self.experiment.seed)
        self.resources.callback(env.close)
        _try_one_step(env, self.experiment.action_masks)
        if env.normalization is not None:
            env.normalization.forget()
        return env


def _or_default(setting: bool | None, default: bool) -> bool:
    return default if setting is None else setting


def _try_one_step(env: Environment, use_masks: bool) -> None:
    advice = ""
    try:
        time_step = env.restart(0)
        if env.offers_action_masks() and use_masks:
            env.use_action_masks()
            time_step = env.restart(0)
        elif env.offers_action_masks():
            advice = f". {UNUSED_MASKS}"
        env.advance(first_actions(env, time_step))
    except EnvironmentFault as fault:
        raise ConfigError(f"at its first step, {fault}{advice}") from fault
    except Exception as error:
        cause = f"{one_line(error)}{advice}"
        raise ConfigError(f"{env.name} fails at its first step: {cause}") from error
