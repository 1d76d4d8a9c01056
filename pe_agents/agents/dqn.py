"""DQN with any number of heads: Double, Bootstrapped, Voting and Optimal Swarm DQN."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import gin
import numpy as np
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep, Transition
from tf_agents.typing import types

from networks.ensembles import NetworkFactory, separately, with_priors
from pe_agents import limits
from pe_agents.agents.algorithm import Algorithm, Setup, State, Statistics, hidden_state
from pe_agents.agents.annealing import Annealing
from pe_agents.agents.augmentation import Augmentation
from pe_agents.agents.backups import SampledBackup
from pe_agents.agents.collect_policy import CollectPolicy
from pe_agents.agents.ensemble import EnsembleAgent, Rules
from pe_agents.agents.novelty import Novelty
from pe_agents.agents.optimization import copy_before_use
from pe_agents.agents.policies import EvaluationPolicy
from pe_agents.agents.q_network import QNetwork
from pe_agents.agents.resets import Resets
from pe_agents.agents.standardization import statistics_weight
from pe_agents.annotations import Amount, Range, Whole
from pe_agents.envs.spaces import require_batch
from pe_agents.errors import ConfigError
from pe_agents.replay import Replay, ReverbReplay, RingReplay, Sample
from pe_agents.replay.backward import BackwardPasses
from pe_agents.replay.interface import Horizon
from pe_agents.rules import Rule, swarm_actions
from pe_agents.rules.priorities import importance_weights, priorities
from pe_agents.runtime import clock, seeds, xla
from pe_agents.runtime.programs import Program


class DQN(Algorithm):
    """Stores every step, and in each update learns from one batch of n-step transitions.

    It acts and bootstraps by the configured `Rules`, and its loss is the configured backup.

    Args:
        num_heads: With one, it is Double DQN.
        prior_scale: Above 0, each head has a randomised prior network of this weight.
        separate_networks: Each head is a whole network, with no shared torso.
        target_update_tau: The share of the way that the target network moves in each period.
            With None there is none, and so a cover has nothing to choose from. Only 1 goes
            with `moving_average`.
        augmentation: Changes the images of each batch.
        backward_batch_size: Above 0, each episode is also replayed as it ends, from its last step
            to its first, in batches of this size.
        cut_returns: An n-step return ends before a random action (Watkins 1989), and after a
            reward that differs from the one before. So it crosses stretches with no signal, and
            elsewhere takes on neither the noise of later rewards nor an older policy's bias.
        novelty_bonus: Paid for a state that is new, in the learner's units. It falls with the
            state's visits, and is gone halfway through the run.
        annealing: Schedules for n and γ, which end at the backup's.
        resets: The number of evenly spaced returns to the first weights. `Conv2D` layers go only
            halfway. The replay and the optimiser's state stay, and `annealing` starts again.
        moving_average: The target network follows the online one a little in every update, and
            lags by `Schedule.target_period_steps`. It plays, and is what is scored and exported.
    """

    collect_policy: CollectPolicy
    replay: Replay

    def __init__(
        self,
        setup: Setup,
        num_heads: Annotated[int, Range(1, limits.HEADS)] = 5,
        prior_scale: Amount = 0,
        separate_networks: bool = False,
        target_update_tau: Annotated[float, Range(1e-9, 1)] | None = 1.0,
        augmentation: Callable[[], Augmentation] | None = None,
        backward_batch_size: Annotated[int, Range(0, limits.BATCH_SIZE)] = 0,
        cut_returns: bool = False,
        novelty_bonus: Amount = 0,
        annealing: Callable[[], Annealing] | None = None,
        resets: Whole = 0,
        moving_average: bool = False,
    ) -> None:
        self.setup, self.backup = setup, setup.backup or SampledBackup()
        network = separately(setup.network) if separate_networks else setup.network
        if setup.standardization:
            self._require_replayed_rewards("Experiment.standardize=False")
            network = setup.standardization.network(network)
        network = with_priors(network, prior_scale) if prior_scale else network
        self._build_agent(network, num_heads, target_update_tau, cut_returns, moving_average)
        self.network = self.collect_policy.q_network.model
        self._other = self.collect_policy.target_network.model  # The one that does not play.
        self._other_weights = [] if self._other is self.network else list(self._other.weights)
        self._online = self._other if moving_average else self.network

        self.replay = self._make_replay(annealing() if annealing else None, resets)
        is_ring = isinstance(self.replay, RingReplay)
        shares_device = is_ring and self.replay.device == self.network.weights[0].device  # type: ignore[attr-defined]
        self.is_traceable = shares_device and not setup.prefetch
        self._next_sample: Sample | None = None

        self._novelty: Novelty | None = None
        if novelty_bonus:
            replays = setup.batch_size / setup.update_every_steps
            self._novelty = Novelty(setup.time_step_spec.observation, novelty_bonus, replays)
            self._parts["novelty"] = self._novelty
        self._resets: Resets | None = None
        if resets:
            self._resets = self._parts["resets"] = Resets(resets, self.network)
        self._augment = augmentation() if augmentation else None
        if self._augment:
            self._augment.require_images(setup.time_step_spec.observation)
            self._parts["augmentation_rng"] = seeds.generator(setup.seed, "augmentation")
        self._backward = self._backward_passes(backward_batch_size) if backward_batch_size else None

    def observe(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        self.replay.add(time_step, policy_step, outcome)
        if self._backward:
            self._backward.note(outcome.step_type)

    def update(self) -> Statistics:
        if tf.inside_function():
            copy_before_use(self.setup.optimizer, self._online.trainable_weights)
        if self._backward:
            self._backward.replay_pending()
        batch, keys, probabilities = self._next_sample or self.replay.sample_with_keys()
        statistics, new_priorities = self.learn(batch, probabilities)
        if self.setup.prioritization:
            self.replay.update_priorities(keys, new_priorities)
        if self.setup.prefetch:  # No thread: a GPU's call returns before its work is done.
            self._next_sample = tf.nest.map_structure(tf.identity, self.replay.sample_with_keys())
        return statistics

    def _learn(self, batch: Transition, probabilities: tf.Tensor) -> tuple[Statistics, tf.Tensor]:
        """One optimiser step. With the `probabilities` of a prioritised batch, new priorities."""
        if self._resets:
            self._resets.apply_if_due([self.network, self._other])
        if units := self.setup.standardization:
            weight = statistics_weight(self.collect_policy.env_steps)
            batch = units(batch, self.backup.gamma, [self.network, self._other], weight)
        if self._novelty:
            after = batch.next_time_step
            bonus = self._novelty(after.observation, self.collect_policy.env_steps)
            batch = batch._replace(next_time_step=after._replace(reward=after.reward + bonus))
        if self._augment:
            batch = self._augment(batch, self._parts["augmentation_rng"])
        weights = None
        prioritization = self.setup.prioritization if tf.is_tensor(probabilities) else None
        if prioritization:
            beta = prioritization.importance_exponent(self.collect_policy.env_steps)
            weights = importance_weights(probabilities, beta)
        statistics, td_errors = self._train(batch, weights)
        return (
            units.for_logs(statistics) if units else statistics,
            priorities(td_errors, prioritization.min_priority) if prioritization else (),
        )

    @functools.cached_property
    def learn(self) -> Program:
        """`_learn`, traced on first use, which a run that is only evaluated never makes."""
        size, uses_xla = self.setup.batch_size, self.setup.uses_xla(self.network)
        batch = self.replay.layout.transition_spec(size)
        probabilities = tf.TensorSpec([size]) if self.setup.prioritization else ()
        return Program(self._learn, batch, probabilities, jit_compile=uses_xla)

    @property
    def statistic_names(self) -> Sequence[str]:  # type: ignore[override]
        return tuple(self.learn.outputs[0])

    def schedules(self) -> Mapping[str, float]:
        schedules = dict(super().schedules())
        if prioritization := self.setup.prioritization:
            beta = prioritization.importance_exponent(self.collect_policy.env_steps)
            schedules["importance_exponent"] = float(beta)
        if horizon := self.replay.layout.horizon:
            schedules |= {name: float(x) for name, x in horizon()._asdict().items()}
        return schedules

    def policy(
        self, time_step_spec: TimeStep, action_spec: types.BoundedTensorSpec, epsilon: float
    ) -> EvaluationPolicy:
        q_network, rule = self.collect_policy.q_network, self._evaluation_rule
        return EvaluationPolicy(time_step_spec, action_spec, q_network, rule, epsilon)

    def state(self) -> State:
        storable = (tf.Module, tf.random.Generator)  # A user's backup or rule may have variables.
        return {
            "optimizer": self.setup.optimizer,
            "updates": self.agent.train_step_counter,
            "target_weights": self._other_weights,  # Under a moving average, the online ones.
            **hidden_state("target_network", self._other),
            **self.collect_policy.named_state(),
            **self._priority_state(),
            **({"backward_passes": self._backward.variables} if self._backward else {}),
            **{name: x for name, x in self._parts.items() if isinstance(x, storable)},
        }

    def actor_state(self) -> list[tf.Variable]:
        return [*super().actor_state(), *self._other_weights, *self._priority_state().values()]

    def start_from(self, weights: Sequence[np.ndarray]) -> None:
        super().start_from(weights)
        self._other.set_weights(weights)
        if self._resets:
            self._resets.start_from(self.network)

    def _build_agent(
        self,
        network: NetworkFactory,
        num_heads: int,
        tau: float | None,
        cut_returns: bool,
        moving_average: bool,
    ) -> None:
        setup, rules = self.setup, Rules()
        if inspect.unwrap(rules.evaluation) is swarm_actions:
            raise ConfigError(
                "Rules.evaluation cannot be @swarm_actions: a cover needs the target network, "
                "which a trained policy lacks. Bind @vote_actions, or @greedy_actions for the "
                "first head"
            )
        period, tau = self._target_schedule(tau, moving_average)
        self.agent = EnsembleAgent(
            setup.time_step_spec,
            setup.action_spec,
            QNetwork(setup.time_step_spec.observation, setup.action_spec, network, num_heads),
            setup.optimizer,
            target_update_period=period,
            target_update_tau=tau,
            rules=dataclasses.replace(
                rules, acting=_fused(rules.acting), target=_fused(rules.target)
            ),
            backup=self.backup,
            exploration=setup.exploration,
            seed=setup.seed,
            cut_returns=cut_returns,
            acts_with_target=moving_average,
        )
        self.collect_policy, self._train = self.agent.collect_policy, self.agent.learn
        self._evaluation_rule = rules.evaluation
        self._parts = {"backup": self.backup} | {f"{use}_rule": x for use, x in vars(rules).items()}

    def _make_replay(self, annealing: Annealing | None, resets: int) -> Replay:
        final = Horizon(self.backup.n_step, self.backup.gamma)
        make = functools.partial(
            self.setup.make_replay,
            info_spec=self.collect_policy.info_spec,
            prioritization=self.setup.prioritization,
            gamma=final.gamma,
        )
        if not annealing:
            return make(n_step=final.n_step)
        self._require_replayed_rewards("ensemble_dqn.annealing=None")
        run = clock.current()
        replay = make(
            n_step=max(final.n_step, annealing.n_step),
            horizon=lambda: annealing.horizon(final, run.part_of_learning(resets)[1]),
        )
        if not isinstance(replay, RingReplay | ReverbReplay):
            raise ConfigError("ensemble_dqn.annealing needs @RingReplay or @ReverbReplay")
        return replay

    def _require_replayed_rewards(self, remedy: str) -> None:
        if getattr(self.backup, "computes_rewards", False):
            name = type(self.backup).__name__
            raise ConfigError(f"{name} computes its own rewards: bind {remedy}")

    def _target_schedule(self, tau: float | None, moving_average: bool) -> tuple[int, float | None]:
        """The updates between two moves of the target network, and the share that it moves."""
        period, every = self.setup.target_period_steps, self.setup.update_every_steps
        if moving_average:
            if tau != 1:
                raise ConfigError(
                    "ensemble_dqn.target_update_tau needs ensemble_dqn.moving_average=False: "
                    "a moving average takes its pace from Schedule.target_period_steps"
                )
            return 1, min(every / period, 1)
        if tau is None:
            return 1, None
        if period % every:
            raise ConfigError(
                f"Schedule.target_period_steps ({period}) must be a multiple "
                f"of Schedule.update_every_steps ({every}) for a DQN"
            )
        return period // every, tau

    def _backward_passes(self, batch_size: int) -> BackwardPasses:
        if not isinstance(self.replay, RingReplay):
            raise ConfigError("replaying episodes backwards needs Experiment.replay=@RingReplay")
        observation = self.setup.time_step_spec.observation
        require_batch("ensemble_dqn.backward_batch_size", batch_size, observation)
        uses_xla = self.setup.uses_xla(self.network)
        learn = tf.function(lambda x: self._learn(x, ()), autograph=False, jit_compile=uses_xla)
        return BackwardPasses(self.replay, batch_size, learn)

    def _priority_state(self) -> dict[str, tf.Variable]:
        return {"max_priority": self.replay.max_priority} if self.setup.prioritization else {}


ensemble_dqn = gin.external_configurable(DQN, "ensemble_dqn", "pe_agents", denylist=["setup"])


def _fused(rule: Rule) -> Rule:
    """The cover is hundreds of small operations. A user's rule may not compile."""
    if inspect.unwrap(rule) is swarm_actions:
        return xla.compiled(rule)
    return rule
