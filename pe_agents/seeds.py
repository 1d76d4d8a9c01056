"""Independent random streams from one seed."""

import hashlib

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
    rng.reset_from_seed(int.from_bytes(_digest(seed, *path)[:24], "little"))


def _digest(seed: int, *path: str | int) -> bytes:
    return hashlib.sha256("/".join(map(str, (seed, *path))).encode()).digest()
