"""What a dispatcher sees of each candidate, and of the shop.

Times count from the earliest start, in mean durations or as shares of the time that is left, so
that a policy carries over to other units and sizes. A *head* is the earliest that an operation
can start, its *tail* is its job's work after it, and *slack* is how far a job's or a machine's
lower bound lies below the whole shop's.
"""

from typing import NamedTuple

import tensorflow as tf

from pe_agents.scheduling.shop import NEVER, Front, Shop, by_machine, take

# The first features of a candidate, which are all that the dispatching rules need.
DELAY, DURATION, WORK_LEFT, FLOW_SHARE = range(4)

_NEXT = 3  # A candidate's later operations that it shows one by one.
_ROUTE = 16  # Those that it sums up.


class _Machines(NamedTuple):
    """`[batch, machines]`, or any selection of those."""

    wait: tf.Tensor  # Until it is free.
    first_head: tf.Tensor  # Until it can next start.
    least_tail: tf.Tensor
    load: tf.Tensor
    near_work: tf.Tensor  # Its load, weighted by how soon each operation can arrive.
    further_work: tf.Tensor
    slack: tf.Tensor


def observe(shop: Shop, front: Front, jobs: tf.Tensor, shows_bounds: bool) -> dict[str, tf.Tensor]:
    """`jobs [batch, slots]` are the candidates, as `shop.candidates` gives them."""
    unit, now = shop.mean_duration[:, None], tf.reduce_min(front.start, axis=1, keepdims=True)
    is_left = front.start < NEVER
    delays, work = tf.where(is_left, front.start - now, 0.0) / unit, front.work_left / unit
    # An operation's head is the work before it, plus this offset of its job.
    offsets = delays - take(shop.work_before, shop.next_operation) / unit
    machines, machine_bounds = _machines(shop, offsets, now)
    bounds = [tf.reduce_max(x, axis=1, keepdims=True) for x in (machine_bounds, delays + work)]
    time_left = tf.maximum(tf.maximum(*bounds), 1e-3)
    machines = machines._replace(slack=time_left - machine_bounds)

    first, end = take(shop.next_operation, jobs), take(shop.end_operation, jobs)
    delay, duration, own_work = (
        take(delays, jobs),
        take(front.duration, jobs) / unit,
        take(work, jobs),
    )
    flow = take(shop.work_before, first) / unit + duration
    own = [delay, duration, own_work / time_left, flow / tf.maximum(flow + own_work, 1e-9)]
    own += [_near(own_work, 5), _near(tf.cast(end - first, tf.float32), 5)]
    exists = jobs < front.start.shape[1]
    context = [_near(tf.reduce_sum(tf.cast(exists, tf.float32), axis=1, keepdims=True), 4)]
    if shows_bounds:
        own += [_near(time_left - delay - own_work, scale) for scale in (1, 4, 12)]
        own += _route(shop, machines, first, end, take(offsets, jobs), time_left)
        current = _Machines(*(take(x, take(front.machine, jobs[:, :1])) for x in machines))
        context += _of_machine(current, time_left)
        context += [_near(time_left, 10), *(_near(time_left - x, 4) for x in bounds)]
        context += [_mean_of_positive(x) / time_left for x in (machines.load, work)]
    return {
        "candidates": tf.where(exists[..., None], tf.stack(own, axis=-1), 0.0),
        "candidates_mask": tf.cast(exists, tf.float32),
        "shop": tf.concat(context, axis=1),
    }


def _machines(shop: Shop, offsets: tf.Tensor, now: tf.Tensor) -> tuple[_Machines, tf.Tensor]:
    """Without their slack yet, and each one's lower bound."""
    unit = shop.mean_duration[:, None]
    place = tf.range(shop.job.shape[1], dtype=tf.int64)
    first, end = (take(x, shop.job) for x in (shop.next_operation, shop.end_operation))
    is_left = (first <= place) & (place < end)
    head = tf.where(is_left, take(offsets, shop.job) + shop.work_before / unit, NEVER)
    tail = tf.where(is_left, shop.work_after / unit, NEVER)
    owners = shop.machine, shop.load.shape[1]
    first_head, least_tail = by_machine(tf.math.unsorted_segment_min, *owners, head, tail)
    arriving = (shop.duration / unit * _near(head, scale) for scale in (1.5, 5))
    near_work, further_work = by_machine(tf.math.unsorted_segment_sum, *owners, *arriving)
    is_needed = first_head < NEVER
    wait = tf.nn.relu(shop.machine_free - now) / unit
    first_head = tf.where(is_needed, tf.maximum(first_head, wait), wait)
    least_tail, load = (tf.where(is_needed, x, 0.0) for x in (least_tail, shop.load / unit))
    machines = _Machines(wait, first_head, least_tail, load, near_work, further_work, load)
    return machines, first_head + load + least_tail


def _route(
    shop: Shop,
    machines: _Machines,
    first: tf.Tensor,
    end: tf.Tensor,
    offset: tf.Tensor,
    time_left: tf.Tensor,
) -> list[tf.Tensor]:
    """What lies ahead of the candidates whose next operations are `first`."""
    later = first[..., None] + tf.range(1, _ROUTE + 1, dtype=tf.int64)
    exists = tf.cast(later < end[..., None], tf.float32)
    duration, before, tail = (
        exists * take(x, later) / shop.mean_duration[:, None, None]
        for x in (shop.duration, shop.work_before, shop.work_after)
    )
    head, left = exists * (before + offset[..., None]), time_left[..., None]
    there = _Machines(*(take(x, take(shop.machine, later)) for x in machines))

    near = _Machines(*(x[..., :_NEXT] for x in there))
    arrival = head[..., :_NEXT]
    each = [tf.ones_like(arrival), duration[..., :_NEXT], *_of_machine(near, left)]
    each += [tf.tanh((arrival - near.wait) / 2), _near(arrival - near.first_head, 1)]
    features = [x for values in each for x in tf.unstack(exists[..., :_NEXT] * values, axis=-1)]

    def total(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(exists * values, axis=-1)

    soon, starving = _near(head, 8), _near(there.further_work + there.wait, 4)
    features += [total(there.load / left) / time_left, total(soon * starving)]
    for scale in (1.5, 5, 0.15 * left):
        weight = _near(there.slack, scale)  # 1 on the bottleneck.
        share = weight / (total(weight)[..., None] + 0.1)
        features += [total(weight * x) for x in (soon**3, soon * starving, soon * duration)]
        features += [total(share * x) for x in (soon, duration, _near(tail - there.least_tail, 4))]
    return features


def _of_machine(machine: _Machines, time_left: tf.Tensor) -> list[tf.Tensor]:
    return [
        *(_near(machine.slack, 1), _near(machine.slack, 4), machine.slack / time_left),
        *(_near(machine.wait, 1), _near(machine.first_head, 2)),
        *(_near(machine.near_work, 2), _near(machine.further_work, 4)),
    ]


def _near(time: tf.Tensor, scale: float | tf.Tensor) -> tf.Tensor:
    """1 at 0, and falling to 0: unlike the time itself, it stays in range in a larger shop."""
    return tf.exp(-tf.clip_by_value(time / scale, 0, 30))


def _mean_of_positive(values: tf.Tensor) -> tf.Tensor:
    count = tf.reduce_sum(tf.cast(values > 0, tf.float32), axis=1, keepdims=True)
    return tf.reduce_sum(values, axis=1, keepdims=True) / tf.maximum(count, 1)
