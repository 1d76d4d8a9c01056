"""An agent's settings as keywords. Each stands for one binding, laid over a shipped config."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, ClassVar

from pe_agents import annotations, registry
from pe_agents.config import bindings, gin_text
from pe_agents.errors import ConfigError, suggestion

# Stable-Baselines3's keywords. The nearest spelling would mislead: learning_starts is no rate.
_OURS_FOR = {
    "buffer_size": "replay_capacity",
    "clip_range": "clip",
    "ent_coef": "entropy_weight",
    "exploration_final_eps": "final_epsilon",
    "gae_lambda": "lambda_",
    "learning_starts": "warmup_steps",
    "n_epochs": "epochs",
    "n_eval_episodes": "episodes",
    "policy_kwargs": "network",
    "target_update_interval": "target_period_steps",
    "total_timesteps": "steps",
    "train_freq": "update_every_steps",
}


def _binds(setting: str) -> Any:
    return dataclasses.field(default=None, metadata={"setting": setting})


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class AgentSettings:
    """What all algorithms have. A subclass names its config, and adds its own keywords."""

    config: ClassVar[str]

    network: Callable[..., Any] | None = _binds("Experiment.network")
    batch_size: int | None = _binds("Schedule.batch_size")
    num_envs: int | None = _binds("Experiment.num_envs")

    def __new__(cls, *unnamed: Any, **keywords: Any) -> Any:
        if unnamed:
            raise ConfigError(
                f"{cls.__name__} takes only keywords: the environment goes to pe_agents.learn"
            )
        if misplaced := min(keywords.keys() & {"env", "seed", "steps"}, default=None):
            raise ConfigError(f"{misplaced} is the run's: pe_agents.learn({misplaced}=...)")
        require_keywords(cls.__name__, keywords, cls.settings())
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for keyword, value in self.chosen().items():
            registry.load()
            try:
                annotations.require(keyword, value, bindings.annotation(self.settings()[keyword]))
            except ConfigError as error:
                raise ConfigError(self.in_keywords(str(error))) from None

    def __repr__(self) -> str:
        shown = (f"{keyword}={_shown(x)}" for keyword, x in self.chosen().items())
        return f"{type(self).__name__}({', '.join(shown)})"

    @classmethod
    def settings(cls) -> dict[str, str]:
        """The binding that each keyword stands for."""
        return {field.name: field.metadata["setting"] for field in dataclasses.fields(cls)}

    def chosen(self) -> dict[str, Any]:
        """The keywords that are set."""
        return {keyword: x for keyword, x in vars(self).items() if x is not None}

    def in_keywords(self, message: str) -> str:
        """An error's message, in the words that a caller from Python has used."""
        for keyword, setting in self.settings().items():
            message = re.sub(rf"(?<![\w/]){re.escape(setting)}\b", keyword, message)
        message = message.replace("check the bindings of 'Gymnasium'", "in making env")
        return message.replace("a @reference, without parentheses", "a function")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class DQN(AgentSettings):
    """DQN with one head or more, which learns from a replay. What is unset is as in `default.gin`.

    Attributes:
        network: A function `(observation_spec, num_actions, num_heads) -> keras.Model`, such as
            `networks.set_network`, a `functools.partial` of one, or your own.
        batch_size: The transitions in one optimiser step.
        num_envs: Copies of the environment that play side by side.
        heads: With one, it is Double DQN.
        gamma: The discount of one step.
        n_step: The rewards that a target adds up before it bootstraps.
        learning_rate: At the start. It falls over the run.
        final_epsilon: The chance of a random action, once it has fallen from 1.
        replay_capacity: In transitions.
        warmup_steps: Played before the first update.
        update_every_steps: The steps between two updates.
        target_period_steps: The lag of the weights' moving average, which is the target network,
            plays, and is exported. Keep it far below the run's length.
        quantiles: Each head learns this many quantiles of the return, and acts on their mean,
            which overlooks outcomes much rarer than one in this many.
        prior_scale: Above 0, each head has a randomised prior network of this weight.
        acting_rule: Picks the action in training: one of `pe_agents.rules`, or your own.
        target_rule: Picks each head's next action in the TD target.
        evaluation_rule: Picks the trained policy's action.
    """

    config = gin_text.DEFAULT

    heads: int | None = _binds("ensemble_dqn.num_heads")
    gamma: float | None = _binds("SampledBackup.gamma")
    n_step: int | None = _binds("SampledBackup.n_step")
    learning_rate: float | None = _binds("CosineDecay.initial_learning_rate")
    final_epsilon: float | None = _binds("Exploration.final_epsilon")
    replay_capacity: int | None = _binds("Experiment.replay_capacity")
    warmup_steps: int | None = _binds("Schedule.warmup_steps")
    update_every_steps: int | None = _binds("Schedule.update_every_steps")
    target_period_steps: int | None = _binds("Schedule.target_period_steps")
    quantiles: int | None = _binds("multi_head_network.quantiles")
    prior_scale: float | None = _binds("ensemble_dqn.prior_scale")
    acting_rule: Callable[..., Any] | None = _binds("Rules.acting")
    target_rule: Callable[..., Any] | None = _binds("Rules.target")
    evaluation_rule: Callable[..., Any] | None = _binds("Rules.evaluation")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class QLambda(AgentSettings):
    """Q(λ), which learns from its latest rollout. What is unset is as in `q_lambda/gym.gin`.

    Attributes:
        network: As for `DQN`.
        batch_size: The transitions in one optimiser step.
        num_envs: Copies of the environment that play side by side.
        gamma: The discount of one step.
        lambda_: 0 bootstraps after one step, and 1 only at the rollout's end.
        epochs: The passes over each rollout.
        rollout_steps: Over all copies. It must be a multiple of `num_envs` and of `batch_size`.
        learning_rate: At the start. It falls over the run.
        final_epsilon: The chance of a random action, once it has fallen from 1.
    """

    config = "gin_configs/q_lambda/gym.gin"

    gamma: float | None = _binds("q_lambda.gamma")
    lambda_: float | None = _binds("q_lambda.lambda_")
    epochs: int | None = _binds("q_lambda.epochs")
    rollout_steps: int | None = _binds("Schedule.update_every_steps")
    learning_rate: float | None = _binds("PolynomialDecay.initial_learning_rate")
    final_epsilon: float | None = _binds("Exploration.final_epsilon")


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class PPO(AgentSettings):
    """PPO, which also takes several choices at once. What is unset is as in `ppo/gym.gin`.

    Attributes:
        network: As for `DQN`. It is built twice: as the policy, and as its critic.
        batch_size: The transitions in one optimiser step.
        num_envs: Copies of the environment that play side by side.
        gamma: The discount of one step.
        lambda_: GAE's. 0 bootstraps after one step, and 1 only at the rollout's end.
        epochs: The passes over each rollout.
        rollout_steps: Over all copies. It must be a multiple of `num_envs` and of `batch_size`.
        learning_rate: At the start. It falls over the run.
        clip: How far from 1 the ratio of new and old probabilities may gain.
        entropy_weight: The bonus for each choice's entropy. It falls to 0 over the run.
        group_size: Above 1, so many episodes share each seed, and their mean return replaces
            the critic.
    """

    config = gin_text.PPO

    gamma: float | None = _binds("ppo.gamma")
    lambda_: float | None = _binds("ppo.lambda_")
    epochs: int | None = _binds("ppo.epochs")
    rollout_steps: int | None = _binds("Schedule.update_every_steps")
    learning_rate: float | None = _binds("CosineDecay.initial_learning_rate")
    clip: float | None = _binds("ppo.clip")
    entropy_weight: float | None = _binds("ppo.entropy_weight")
    group_size: int | None = _binds("ppo.group_size")


def _shown(value: Any) -> str:
    """The same in every process, since it names a run."""
    function = getattr(value, "func", value)
    return getattr(function, "__name__", type(value).__name__) if callable(value) else str(value)


def require_keywords(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    for keyword in given:
        if keyword not in known:
            hint = suggestion(_OURS_FOR.get(keyword, keyword), known)
            hint = hint or f": it takes {', '.join(known)}"
            raise ConfigError(f"{owner} has no keyword {keyword}{hint}")
