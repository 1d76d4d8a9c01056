"""The contract: all that drivers, checkpoints, actors and exports know of an algorithm."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import PolicyStep, TimeStep
from tf_agents.typing import types

from networks import keras
from networks.ensembles import NetworkFactory
from pe_agents.agents.backups import Backup
from pe_agents.agents.policies import Exploration, ExportablePolicy, SeededPolicy
from pe_agents.agents.standardization import Standardization
from pe_agents.replay import Prioritization, Replay

# By name: variables, lists of them, generators, optimisers or other `tf.Module`s.
State = Mapping[str, Any]
Statistics = Mapping[str, tf.Tensor]  # Scalars of float32, whose means are logged.
# These add outputs that only a backup trains, so an algorithm without one leaves them unread.
BACKUP_OUTPUTS = tuple(f"multi_head_network.{x}" for x in ("quantiles", "bins", "predicts_noise"))


@dataclasses.dataclass(frozen=True)
class Setup:
    """What a run offers its algorithm, which takes what it needs.

    Attributes:
        backup: `Experiment.backup`, if it is bound.
        prioritization: `Experiment.prioritization`, if it is bound. An algorithm that
            honours it hands it to `make_replay`, and any other is refused.
        make_replay: Builds the configured replay. Its keywords are `Layout`'s, such as
            `n_step` and `gamma`; `info_spec` is the collect policy's, and empty by default.
        uses_xla: Whether the run wants programs with this network in them compiled.
        prefetch: Whether to send the next batch to the device during an update.
        standardization: Unless `Experiment.standardize` is off. An algorithm that uses it builds
            its networks through it, and passes it every batch. The run stores and exports it.
    """

    time_step_spec: TimeStep
    action_spec: types.BoundedTensorSpec
    num_envs: int
    network: NetworkFactory
    optimizer: keras.optimizers.Optimizer
    exploration: Exploration
    batch_size: int
    update_every_steps: int
    target_period_steps: int
    seed: int
    backup: Backup | None
    prioritization: Prioritization | None
    make_replay: Callable[..., Replay]
    uses_xla: Callable[[keras.Model], bool]
    prefetch: bool
    standardization: Standardization | None = None


class Algorithm(abc.ABC):
    """Acts, observes each step, and updates when the run's `Schedule` says so.

    On an environment written in TensorFlow, `observe` and `update` are traced without
    AutoGraph. On any other they are called eagerly, on NumPy arrays, and should call a
    `tf.function`; unless the algorithm `is_traceable`.

    Attributes:
        network: Holds every weight that the trained policy needs.
        collect_policy: Acts in training. The driver keeps its state from step to step.
        replay: What `Setup.make_replay` gave, if anything. The run opens and saves it.
        statistic_names: The keys of what `update` returns.
        is_traceable: Whether `observe` and `update` are TensorFlow alone, on one device, so
            that any run may compile them together with acting.
        group_size: Above 1, so many of its episodes share each seed: see `play_in_groups`.
        unread_settings: Gin parameters that mean nothing to it. A user's binding of one is refused.
    """

    network: keras.Model
    collect_policy: SeededPolicy
    replay: Replay | None = None
    statistic_names: Sequence[str] = ("loss",)
    is_traceable: bool = False
    group_size: int = 1
    unread_settings: Sequence[str] = ()

    @abc.abstractmethod
    def observe(self, time_step: TimeStep, policy_step: PolicyStep, outcome: TimeStep) -> None:
        """Takes one step of each environment. A time limit's outcome is LAST with discount 1."""

    @abc.abstractmethod
    def update(self) -> Statistics:
        """Learns, and returns float32 scalars, whose means are logged."""

    @abc.abstractmethod
    def state(self) -> State:
        """What a checkpoint holds besides the network and the replay.

        The names are the stored format. An item that a checkpoint lacks keeps its first value.
        """

    @abc.abstractmethod
    def policy(
        self, time_step_spec: TimeStep, action_spec: types.BoundedTensorSpec, epsilon: float
    ) -> ExportablePolicy:
        """Plays the network as it is at each call, in an environment with these specs."""

    def start_from(self, weights: Sequence[np.ndarray]) -> None:
        """Before any training, gives the network these, and any copy of it too."""
        self.network.set_weights(weights)

    def require_no_fault(self) -> None:  # noqa: B027 - few algorithms can have one.
        """Called after each chunk of steps, to raise what a compiled program cannot."""

    def schedules(self) -> Mapping[str, float]:
        """The present value of whatever changes with time, for the logs."""
        return self.collect_policy.schedules()

    def actor_state(self) -> list[tf.Variable]:
        """What remote actors are sent, so as to act and observe as this process would."""
        return [*self.network.weights, *self.collect_policy.step_counters()]

    def count_remote_steps(self, steps: int) -> None:
        """Tells the learner's copy of steps that its actors' copies have observed."""
        for counter in self.collect_policy.step_counters():
            counter.assign_add(steps)


def hidden_state(name: str, network: keras.Model) -> State:
    """The network itself, only if it has variables that are not among its weights.

    A layer that keeps a `tf.random.Generator` does.
    """
    weights = {weight.ref() for weight in network.weights}
    parts = tf.train.TrackableView(network).descendants()
    is_hiding = any(isinstance(x, tf.Variable) and x.ref() not in weights for x in parts)
    return {name: network} if is_hiding else {}


AlgorithmFactory = Callable[[Setup], Algorithm]
