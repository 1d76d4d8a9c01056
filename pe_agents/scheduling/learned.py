"""A trained dispatcher's passes over a user's instance, each one compiled program."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from pe_agents.config import stored
from pe_agents.errors import ConfigError
from pe_agents.exports.loading import MAIN, Export
from pe_agents.rules.selection import value_of
from pe_agents.runs.finding import find, load_finished
from pe_agents.runtime import seeds
from pe_agents.scheduling import shop as shops
from pe_agents.scheduling.instance import Instance
from pe_agents.scheduling.observation import observe
from pe_agents.scheduling.shop import NEVER, Shop

_SLOTS = 24  # Of a longer queue, it weighs only so many jobs.
# Of the passes that sample together. At 1, a trained policy hardly leaves its greedy schedule.
_TEMPERATURES = np.linspace(2, 6, 16, dtype=np.float32)


class Dispatcher:
    """A run's export. A program is compiled for each size of instance that it meets."""

    def __init__(self, path: Path) -> None:
        self._shows_bounds = stored.environment_settings(find(path))["JobShop.shows_bounds"]
        self._export = Export(path)
        if None not in self._export.specs["candidates"].shape:
            raise ConfigError(f"{path} takes a fixed number of jobs: it needs a set_network")
        self._program = functools.lru_cache(maxsize=16)(
            lambda *_: tf.function(self._dispatch_all, autograph=False, jit_compile=True)
        )

    def orders(self, instance: Instance, samples: int = 1, seed: int = 0) -> Iterator[np.ndarray]:
        """The operations as each pass dispatches them. The first is greedy, and the rest sample."""
        yield from self._passes(instance, np.zeros(1, np.float32), seed=0)
        for done in range(1, samples, len(_TEMPERATURES)):
            orders = self._passes(instance, _TEMPERATURES, seeds.derive(seed, done))
            yield from orders[: samples - done]

    def _passes(self, instance: Instance, temperatures: np.ndarray, seed: int) -> np.ndarray:
        shop = _as_shop(instance, len(temperatures))
        program = self._program(shop.job.shape, shop.job_free.shape, shop.load.shape)
        with tf.device("CPU:0"):  # A GPU would be waited for at every operation.
            starts = program(shop, temperatures[:, None], tf.constant(seed)).numpy()
        return np.lexsort([starts + shop.duration, starts])

    def _dispatch_all(self, shop: Shop, temperature: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        slots = min(_SLOTS, shop.job_free.shape[1])

        def step(index: tf.Tensor, shop: Shop, front: shops.Front) -> tuple:
            jobs = shops.candidates(front, slots)
            seen = observe(shop, front, jobs, self._shows_bounds)
            outputs = self._export.signatures[MAIN](**seen)
            values = outputs["logits"] if "logits" in outputs else outputs["q_values"][:, 0]
            chances = tf.random.stateless_uniform(jobs.shape, [seed, index], 1e-30, 1)
            scores = values - temperature * tf.math.log(-tf.math.log(chances))
            # A candidate goes whatever the network says, so that the loop ends.
            scores = tf.where(scores > -NEVER, scores, -NEVER)
            slot = tf.argmax(tf.where(seen["candidates_mask"] > 0, scores, -math.inf), axis=1)
            job = tf.where(shops.count_candidates(front) > 0, value_of(jobs, slot), -1)
            return index + 1, *shops.dispatch_until_choice(shop, front, job)

        def is_open(index: tf.Tensor, shop: Shop, front: shops.Front) -> tf.Tensor:
            return tf.reduce_any(front.is_candidate)

        return tf.while_loop(is_open, step, (0, shop, shops.front_of(shop)))[1].start


def load(path: Path) -> Dispatcher:
    return load_finished(Dispatcher, path, "JobShop")


def _as_shop(instance: Instance, copies: int) -> Shop:
    # By a power of two, so that sums of whole durations stay exact in float32.
    exponent = -math.frexp(max(instance.durations))[1]
    duration, before, after = (
        np.ldexp(np.array(x, float), exponent).astype(np.float32)
        for x in (instance.durations, instance.work_before, instance.work_after)
    )
    shop = Shop(
        *(instance.job, instance.machine, duration, before, after),
        mean_duration=np.float32(duration.mean() or 1),
        next_operation=instance.firsts,
        end_operation=instance.ends,
        job_free=np.zeros(len(instance.ends), np.float32),
        machine_free=np.zeros(instance.num_machines, np.float32),
        load=np.bincount(instance.machine, duration).astype(np.float32),
        start=np.zeros_like(duration),
    )
    return Shop(*(np.repeat(np.asarray(x)[None], copies, axis=0) for x in shop))
