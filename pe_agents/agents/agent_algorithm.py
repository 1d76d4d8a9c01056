"""What our algorithms share: each trains a `TFAgent`, from a replay or otherwise."""

import functools
from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf
from tf_agents.agents import TFAgent
from tf_agents.trajectories import PolicyStep, TimeStep, Transition

from pe_agents.agents.algorithm import Algorithm, Setup, State
from pe_agents.agents.optimization import copy_before_use
from pe_agents.agents.policies import ExploringPolicy
from pe_agents.errors import ConfigError
from pe_agents.replay import Replay, RingReplay, Sample
from pe_agents.replay.backward import BackwardPasses
from pe_agents.rules.priorities import importance_weights, priorities
from pe_agents.runtime.programs import Program

Statistics = dict[str, tf.Tensor]


class AgentAlgorithm(Algorithm):
    """An agent, its optimiser, and a policy that explores on a schedule."""

    collect_policy: ExploringPolicy

    def __init__(
        self, setup: Setup, agent: TFAgent, network: keras.Model, collect_policy: ExploringPolicy
    ) -> None:
        self.setup = setup
        self.agent = agent
        self.network = network
        self.collect_policy = collect_policy

    def state(self) -> State:
        return {
            "optimizer": self.setup.optimizer,
            "updates": self.agent.train_step_counter,
            **self.collect_policy.named_state(),
        }

    def schedules(self) -> Mapping[str, float]:
        return {"epsilon": float(self.collect_policy.epsilon())}

    def actor_state(self) -> list[tf.Variable]:
        return [self.collect_policy.env_steps, *super().actor_state()]

    def count_remote_steps(self, steps: int) -> None:
        self.collect_policy.env_steps.assign_add(steps)


class ReplayAlgorithm(AgentAlgorithm):
    """Stores every step, and trains on one sampled batch in each update."""

    replay: Replay

    def __init__(
        self,
        setup: Setup,
        agent: TFAgent,
        network: keras.Model,
        collect_policy: ExploringPolicy,
        replay: Replay,
    ) -> None:
        super().__init__(setup, agent, network, collect_policy)
        self.replay = replay
        self._prioritization = replay.layout.prioritization
        self._next_sample: Sample | None = None
        self._backward: BackwardPasses | None = None
        shares_device = network.weights[0].device == getattr(replay, "device", None)
        # A subclass of the ring may count on Python.
        self.is_traceable = type(replay) is RingReplay and shares_device and not setup.prefetch

    def replay_backwards(self, batch_size: int) -> None:
        """From now on, an update first goes back over the episodes that have ended."""
        if not isinstance(self.replay, RingReplay):
            raise ConfigError("replaying episodes backwards needs Experiment.replay=@RingReplay")
        self._backward = passes = BackwardPasses(self.replay, batch_size)
        uses_xla = self.setup.uses_xla(self.network)
        train = tf.function(lambda x: self.train(x, None), autograph=False, jit_compile=uses_xla)

        def learn(batches: tf.Tensor) -> list[tf.Tensor]:
            train(passes.next_batch())
            return [batches + 1]

        self._note_endings = tf.function(passes.note, autograph=False)
        self._learn_backwards = tf.function(
            lambda: tf.while_loop(lambda _: passes.is_pending(), learn, [0]), autograph=False
        )

    def train(self, batch: Transition, weights: tf.Tensor | None) -> tuple[Statistics, tf.Tensor]:
        """One step of the agent. A subclass that prioritises also gives `[batch]` TD errors."""
        return {"loss": self.agent.train(batch, weights).loss}, ()

    def observe(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        self.replay.add(time_step, policy_step, outcome)
        if self._backward:
            self._note_endings(outcome.step_type)

    def update(self) -> Statistics:
        if tf.inside_function():
            copy_before_use(self.setup.optimizer, self.network.trainable_weights)
        if self._backward:
            self._learn_backwards()
        batch, keys, probabilities = self._next_sample or self.replay.sample_with_keys()
        statistics, new_priorities = self.learn(batch, probabilities)
        if self._prioritization:
            self.replay.update_priorities(keys, new_priorities)
        if self.setup.prefetch:  # No thread: a GPU's call returns before its work is done.
            self._next_sample = tf.nest.map_structure(tf.identity, self.replay.sample_with_keys())
        return statistics

    @functools.cached_property
    def learn(self) -> Program:
        """Traced on first use, which a run that is only evaluated never makes."""
        layout, uses_xla = self.replay.layout, self.setup.uses_xla(self.network)
        probabilities = tf.TensorSpec([layout.batch_size]) if self._prioritization else ()
        batch = layout.transition_spec(layout.batch_size)
        return Program(self._learn, batch, probabilities, jit_compile=uses_xla)

    @functools.cached_property
    def statistic_names(self) -> Sequence[str]:  # type: ignore[override]
        return tuple(self.learn.outputs[0])

    def state(self) -> State:
        backward = {"backward_passes": self._backward.variables} if self._backward else {}
        return {**super().state(), **self._priority_state(), **backward}

    def actor_state(self) -> list[tf.Variable]:
        return [*super().actor_state(), *self._priority_state().values()]

    def schedules(self) -> Mapping[str, float]:
        schedules = dict(super().schedules())
        if self._prioritization:
            beta = self._prioritization.importance_exponent(self.collect_policy.env_steps)
            schedules["importance_exponent"] = float(beta)
        return schedules

    def _learn(self, batch: Transition, probabilities: tf.Tensor) -> tuple[Statistics, tf.Tensor]:
        if not self._prioritization:
            return self.train(batch, None)[0], ()
        beta = self._prioritization.importance_exponent(self.collect_policy.env_steps)
        statistics, td_errors = self.train(batch, importance_weights(probabilities, beta))
        return statistics, priorities(td_errors, self._prioritization.min_priority)

    def _priority_state(self) -> dict[str, tf.Variable]:
        return {"max_priority": self.replay.max_priority} if self._prioritization else {}
