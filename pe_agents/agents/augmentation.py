"""Random changes to the images that an update sees."""

import dataclasses
from collections.abc import Callable

import gin
import tensorflow as tf
from tf_agents.trajectories import Transition
from tf_agents.typing import types

from networks.torsos import bounds, has_channels_first, is_image
from pe_agents.annotations import Share, Whole, checked
from pe_agents.errors import ConfigError
from pe_agents.runtime import xla

_MOST_DEVIATIONS = 2


@gin.register(module="pe_agents")
@checked
@dataclasses.dataclass(frozen=True)
class Augmentation:
    """DrQ's (Kostrikov et al. 2020), for images of bytes with their channels last.

    Attributes:
        shift: Each image moves by up to this many pixels along each axis. Its edges repeat.
        intensity: Its brightness is scaled by 1 plus this times a normal number within ±2, and
            is then rounded to bytes again.
        square_images: As for `cnn_torso`.
    """

    shift: Whole = 4
    intensity: Share = 0.05
    square_images: bool = True

    def require_images(self, observation_spec: types.NestedTensorSpec) -> None:
        images = list(filter(self._changes, tf.nest.flatten(observation_spec)))
        if not images:
            raise ConfigError("Augmentation needs an image of bytes, with its channels last")
        if self.shift >= (side := min(min(image.shape[:2]) for image in images)):
            raise ConfigError(f"Augmentation.shift must be less than the image's {side} pixels")
        brightest = max(bounds(image)[1].max() for image in images)
        if 0 < _MOST_DEVIATIONS * self.intensity * brightest < 0.5:
            raise ConfigError(
                f"Augmentation.intensity = {self.intensity} is rounded away on pixels of at most "
                f"{brightest:g}: bind it to 0"
            )

    def __call__(self, batch: Transition, rng: tf.random.Generator) -> Transition:
        def change(leaf: tf.Tensor) -> tf.Tensor:
            if not self._changes(tf.TensorSpec(leaf.shape[1:], leaf.dtype)):
                return leaf
            size = tf.shape(leaf)[0]
            offsets = rng.uniform([2, size, 1], -self.shift, self.shift + 1, tf.int64)
            noise = tf.clip_by_value(rng.normal([size]), -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
            gains = 1 + self.intensity * noise
            leaf = shifted(leaf, offsets) if self.shift else leaf
            return _by_pixel(_brightened, leaf, gains) if self.intensity else leaf

        before, after = (
            step._replace(observation=tf.nest.map_structure(change, step.observation))
            for step in (batch.time_step, batch.next_time_step)
        )
        return Transition(before, batch.action_step, after)

    def _changes(self, spec: tf.TensorSpec) -> bool:
        if spec.dtype != tf.uint8 or not is_image(spec):
            return False
        return spec.shape.rank == 2 or not (
            spec.shape[2] > spec.shape[0] or has_channels_first(spec, 0, self.square_images)
        )


def shifted(images: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """Pixel (y, x) takes the one at (y, x) plus its image's `offsets [2, batch, 1]`."""
    return _by_pixel(_shifted, images, offsets)


def _by_pixel(change: Callable[..., tf.Tensor], images: tf.Tensor, amounts: tf.Tensor) -> tf.Tensor:
    if images.shape[3:] == [4]:  # A pixel's four bytes are changed far faster as one word.
        return tf.bitcast(change(tf.bitcast(images, tf.int32), amounts), tf.uint8)
    return change(images, amounts)


@xla.compiled
def _shifted(images: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    for axis in (1, 2):
        length = images.shape[axis]
        places = tf.clip_by_value(
            tf.range(length, dtype=tf.int64) + offsets[axis - 1], 0, length - 1
        )
        images = tf.gather(images, places, axis=axis, batch_dims=1)
    return images


@xla.compiled
def _brightened(images: tf.Tensor, gains: tf.Tensor) -> tf.Tensor:
    """Scales each byte of each element, in fixed point."""
    gains = tf.cast(tf.round(gains * 2**16), tf.int32)[(..., *[None] * (images.shape.rank - 1))]

    def scaled(place: int) -> tf.Tensor:
        byte = tf.bitwise.right_shift(tf.cast(images, tf.int32), place) & 255
        product = tf.bitwise.right_shift(byte * gains + 2**15, 16)
        return tf.bitwise.left_shift(tf.minimum(tf.maximum(product, 0), 255), place)

    return tf.cast(sum(map(scaled, range(0, 8 * images.dtype.size, 8))), images.dtype)
