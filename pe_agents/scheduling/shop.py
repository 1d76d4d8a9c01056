"""A batch of job shops whose operations are dispatched one by one, in training and in use alike."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from pe_agents.rules.selection import is_chosen, value_of

NEVER = 1e30


class Shop(NamedTuple):
    """Each entry has a batch axis in front. A job's operations are consecutive, in its order."""

    job: tf.Tensor  # [operations]
    machine: tf.Tensor  # [operations]
    duration: tf.Tensor  # [operations]
    work_before: tf.Tensor  # [operations]: of its job.
    work_after: tf.Tensor  # [operations]: likewise.
    mean_duration: tf.Tensor  # []
    next_operation: tf.Tensor  # [jobs]
    end_operation: tf.Tensor  # [jobs]: one past its last.
    job_free: tf.Tensor  # [jobs]: when its latest operation ends.
    machine_free: tf.Tensor  # [machines]: likewise.
    load: tf.Tensor  # [machines]: the work that is left for it.
    start: tf.Tensor | tuple[()] = ()  # [operations], if a schedule is wanted.


class Front(NamedTuple):
    """Each job's next operation, as `[batch, jobs]`."""

    machine: tf.Tensor
    duration: tf.Tensor
    start: tf.Tensor  # The earliest that it can. NEVER for a finished job.
    work_left: tf.Tensor  # Of the job, with this operation.
    is_candidate: tf.Tensor


def take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """From each shop's own row of `values`. An index past its end takes the last."""
    batch, size = values.shape[:2]
    offsets = tf.reshape(
        size * tf.range(batch, dtype=tf.int64), [-1] + [1] * (indices.shape.rank - 1)
    )
    rows = tf.reshape(values, [batch * size, *values.shape[2:]])
    return tf.gather(rows, offsets + tf.minimum(indices, size - 1))


def by_machine(
    reduce: Callable, machine: tf.Tensor, count: int, *values: tf.Tensor
) -> list[tf.Tensor]:
    """A segment reduction, from each of `values [batch, operations]` to `[batch, machines]`."""
    batch = machine.shape[0]
    owner = machine + count * tf.range(batch, dtype=tf.int64)[:, None]
    reduced = reduce(tf.stack(values, axis=-1), owner, batch * count)
    return tf.unstack(tf.reshape(reduced, [batch, count, -1]), axis=-1)


def front_of(shop: Shop) -> Front:
    """The candidates wait for the machine that can start first, and could start before any of
    them would end (after Giffler and Thompson 1960). So a machine may idle for a job on its way.
    """
    is_left = shop.next_operation < shop.end_operation
    machine, duration, work_after = (
        take(x, shop.next_operation) for x in (shop.machine, shop.duration, shop.work_after)
    )
    start = tf.where(is_left, tf.maximum(shop.job_free, take(shop.machine_free, machine)), NEVER)
    now = tf.reduce_min(start, axis=1, keepdims=True)
    # A tie goes by the jobs' order, so that the machines' names decide nothing.
    first_machine = take(machine, tf.argmin(start, axis=1)[:, None])
    waits = is_left & (machine == first_machine)
    first_end = tf.reduce_min(tf.where(waits, start + duration, NEVER), axis=1, keepdims=True)
    is_candidate = waits & ((start < first_end) | (start == now))
    work_left = tf.where(is_left, duration + work_after, 0.0)
    return Front(machine, duration, start, work_left, is_candidate)


def count_candidates(front: Front) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(front.is_candidate, tf.int64), axis=1)


def candidates(front: Front, slots: int) -> tf.Tensor:
    """`[batch, slots]`: the first so many, as jobs. A spare slot has a number past the last job."""
    count = float(front.start.shape[1])  # A GPU takes no minimum of int64.
    left, found = tf.where(front.is_candidate, tf.range(count), count), []
    for _ in range(slots):
        found.append(tf.reduce_min(left, axis=1, keepdims=True))
        left = tf.where(left == found[-1], count, left)
    return tf.cast(tf.concat(found, axis=1), tf.int64)


def dispatch(shop: Shop, front: Front, job: tf.Tensor) -> Shop:
    """Starts the next operation of each shop's `job` as early as it can, or none for -1."""
    machine, duration, start = (value_of(x, job) for x in front[:3])
    is_job = is_chosen(job, front.start)
    is_machine = is_chosen(machine, shop.load) & (job[:, None] >= 0)
    end = (start + duration)[:, None]
    if tf.is_tensor(shop.start):
        is_started = is_chosen(value_of(shop.next_operation, job), shop.start) & (job[:, None] >= 0)
        shop = shop._replace(start=tf.where(is_started, start[:, None], shop.start))
    return shop._replace(
        next_operation=shop.next_operation + tf.cast(is_job, tf.int64),
        job_free=tf.where(is_job, end, shop.job_free),
        machine_free=tf.where(is_machine, end, shop.machine_free),
        load=tf.where(is_machine, shop.load - duration[:, None], shop.load),
    )


def dispatch_until_choice(shop: Shop, front: Front, job: tf.Tensor) -> tuple[Shop, Front]:
    """Dispatches `job`, and then every candidate that has no rival."""

    def advance(shop: Shop, front: Front, job: tf.Tensor) -> tuple[Shop, Front, tf.Tensor]:
        front = front_of(shop := dispatch(shop, front, job))
        return shop, front, tf.where(count_candidates(front) == 1, candidates(front, 1)[:, 0], -1)

    return tf.while_loop(lambda *x: tf.reduce_any(x[-1] >= 0), advance, (shop, front, job))[:2]


def lower_bound(shop: Shop, front: Front) -> tf.Tensor:
    """By the longest job and the busiest machine. In the end it is the makespan."""
    ends = [shop.job_free + front.work_left, shop.machine_free + shop.load]
    return tf.reduce_max(tf.concat(ends, axis=1), axis=1)
