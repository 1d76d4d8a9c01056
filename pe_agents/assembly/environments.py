"""A run's environments, each tried for one step before anything relies on it."""

import contextlib

from pe_agents.config import loading
from pe_agents.config.settings import EnvironmentSource, Evaluation, Experiment
from pe_agents.envs import Environment, TensorEnvironment, registry
from pe_agents.envs.random_play import first_actions
from pe_agents.errors import ConfigError, EnvironmentFault, one_line

UNUSED_MASKS = "It offers action masks, which Experiment.action_masks=False ignores"
_MAX_HOSTED_EVALUATION_ENVS = 16
_MAX_COMPILED_EVALUATION_ENVS = 2_000


class Environments:
    """The one that trains, and any number that evaluate.

    Attributes:
        settings: The gin parameters that `training` was built with.
    """

    def __init__(
        self, experiment: Experiment, evaluation: Evaluation, resources: contextlib.ExitStack
    ) -> None:
        self._experiment, self._evaluation, self._resources = experiment, evaluation, resources
        with loading.recording_reads() as read:
            self.training = self._make(experiment.environment, experiment.num_envs)
        self.settings = {name: x for name, x in read.items() if not name.endswith(".pickled")}
        self._offers_masks = self.training.offers_action_masks()
        self.are_compiled = isinstance(self.training, TensorEnvironment)

    def for_evaluation(self, episodes: int) -> Environment:
        limit = _MAX_COMPILED_EVALUATION_ENVS if self.are_compiled else _MAX_HOSTED_EVALUATION_ENVS
        source = self._evaluation.environment or self._experiment.environment
        env = self._make(source, min(episodes, limit))
        if self.training.normalization is not None:
            env.follow(self.training.normalization)
        return env

    def require_fit_for_actors(self) -> None:
        if self.are_compiled:
            raise ConfigError(
                f"{self.training.name} runs compiled with its learner, without actors"
            )
        if self.training.learned_statistics():
            raise ConfigError(
                "actors cannot share the statistics of NormalizeObservation or NormalizeReward"
            )

    def require_exportable(self) -> None:
        if self.training.normalization is not None and not self.training.normalization.is_last:
            raise ConfigError(
                "a later wrapper changes what NormalizeObservation gives, and an export could not "
                "do the same: make NormalizeObservation the last to change the observation"
            )

    @property
    def ignore_masks(self) -> bool:
        return self._offers_masks and not self._experiment.action_masks

    @property
    def mask_notice(self) -> str | None:
        if self.ignore_masks:
            return f"ignored, as configured, so any action of {self.training.name} may be played"
        return "obeyed" if self._offers_masks else None

    def _make(self, source: EnvironmentSource, batch_size: int) -> Environment:
        env = registry.build(source, batch_size, self._experiment.seed)
        self._resources.callback(env.close)
        _try_one_step(env, self._experiment.action_masks)
        for statistics in env.learned_statistics():
            statistics.forget()
        return env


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
