"""How far a run has come, in variables that its traced programs can read."""

import contextlib
import contextvars
from collections.abc import Iterator

import tensorflow as tf

_STEPS_OUTSIDE_A_RUN = 100_000  # For an agent in a loop of the user's own.


class Clock:
    """Counts environment steps. Schedules are shares of `planned_steps`."""

    def __init__(self, planned_steps: int, warmup_steps: int = 0) -> None:
        self.steps, self.planned_steps = (
            tf.Variable(x, dtype=tf.int64, trainable=False) for x in (0, planned_steps)
        )
        self._warmup_steps = warmup_steps

    def share_of_learning(self) -> tf.Tensor:
        """0 until the warm-up ends, and 1 from the planned last step on."""
        done, whole = (
            tf.cast(x - self._warmup_steps, tf.float32) for x in (self.steps, self.planned_steps)
        )
        return tf.clip_by_value(done / tf.maximum(whole, 1), 0, 1)

    def part_of_learning(self, cuts: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Cut so often into equal parts: the cuts behind it, and the share of the present part."""
        position = self.share_of_learning() * (cuts + 1)
        index = tf.minimum(tf.floor(position), cuts)
        return index, position - index

    @contextlib.contextmanager
    def running(self) -> Iterator["Clock"]:
        token = _RUNNING.set(self)
        try:
            yield self
        finally:
            _RUNNING.reset(token)


_RUNNING = contextvars.ContextVar[Clock]("clock")


def current() -> Clock:
    return _RUNNING.get()


def advance(steps: int) -> None:
    if clock := _RUNNING.get(None):
        clock.steps.assign_add(steps)


def share_left(env_steps: tf.Tensor, steps: int | None, share: float = 1) -> tf.Tensor:
    """Falls linearly from 1 to 0 over `steps`, or without them over that `share` of the run."""
    planned = clock.planned_steps if (clock := _RUNNING.get(None)) else _STEPS_OUTSIDE_A_RUN
    length = steps or tf.maximum(share * tf.cast(planned, tf.float32), 1)
    return tf.maximum(1 - tf.cast(env_steps, tf.float32) / length, 0)
