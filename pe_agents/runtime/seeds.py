"""Independent random streams from one seed."""

import hashlib

import numpy as np
import tensorflow as tf


def derive(seed: int, *path: str | int) -> int:
    """The seed of the stream named `path`. It fits ALE's 31 bits, with room to count up."""
    return int.from_bytes(_digest(seed, *path)[:4], "little") >> 2


def generator(seed: int, *path: str | int) -> tf.random.Generator:
    """A generator that compiles under XLA, and whose state a checkpoint holds."""
    rng = tf.random.Generator.from_seed(0, alg="philox")
    reseed(rng, seed, *path)
    return rng


def reseed(rng: tf.random.Generator, seed: int, *path: str | int) -> None:
    # A small seed would only set Philox's counter, and so shift one stream.
    rng.state.assign(np.frombuffer(_digest(seed, *path)[:24], "<i8"))


def _digest(seed: int, *path: str | int) -> bytes:
    return hashlib.sha256("/".join(map(str, (seed, *path))).encode()).digest()


def uniform_at(stream: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
    """The number in [0, 1) at `position` of each int64 `stream`, by SplitMix64.

    TensorFlow's own stateless functions take only one seed a call.
    """

    def word(value: int) -> tf.Tensor:
        return tf.constant(value, tf.uint64)

    steps = tf.bitcast(tf.cast(position, tf.int64) + 1, tf.uint64)
    x = tf.bitcast(stream, tf.uint64) + steps * word(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ tf.bitwise.right_shift(x, word(shift))) * word(multiplier)
    return tf.cast(tf.bitwise.right_shift(x, word(40)), tf.float32) / 2**24
