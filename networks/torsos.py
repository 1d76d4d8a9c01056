"""Torsos: `(keras input, its spec) -> features [batch, features]`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from networks.base import Conv2D, chain, dense, fan_in_uniform, hidden_layers, serializable
from networks.encodings import CountFrom, FourierFeatures, Labels, OneHot, ScaleByBounds
from networks.keras_2 import keras
from networks.standardization import Standardize, is_standardizing

# (filters, kernel size, stride) of each convolution.
NATURE_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015.
SMALL_CONVOLUTIONS = ((16, 3, 1),)  # Young and Tian 2019, for MinAtar's grids.
_SMALLEST_NATURE_IMAGE = 36
_SMALLEST_IMAGE = 5
UNBOUNDED = 1e5  # Environments write "unbounded" as a huge number.


def bounds(spec: tf.TensorSpec) -> tuple[np.ndarray, np.ndarray]:
    unbounded = (0, 255) if spec.dtype == tf.uint8 else (-np.inf, np.inf)
    low = np.asarray(getattr(spec, "minimum", unbounded[0]), np.float64)
    high = np.asarray(getattr(spec, "maximum", unbounded[1]), np.float64)
    return low, high


def _scaling(spec: tf.TensorSpec, lowest: float) -> ScaleByBounds:
    """Maps entries with a narrow or a wide range to [lowest, 1], and leaves the others.

    Moderate bounds are mostly loose limits on physical quantities: scaling Acrobot's
    velocities by theirs makes them too small to learn from.
    """
    low, high = bounds(spec)
    width = high - low
    useful = ((width > 0) & (width < 2)) | ((width >= 100) & (width < UNBOUNDED))
    return ScaleByBounds.where(useful, low, high, lowest, as_weights=False)


def is_standardized(spec: tf.TensorSpec) -> bool:
    """Whether its numbers are amounts that the network being built scales by their statistics."""
    are_flags = spec.dtype == tf.uint8 and np.all(bounds(spec)[1] <= 1)
    return is_standardizing() and not (are_flags or is_categorical(spec))


def survives_bfloat16(spec: tf.TensorSpec) -> bool:
    """Whether the torsos bring it near zero, where 8 bits can still tell its values apart."""
    if is_image(spec) or is_categorical(spec):
        return True
    origin, scale = _scaling(spec, lowest=-1).origin_and_scale()
    low, high = ((bound - origin) * scale for bound in bounds(spec))
    return bool(np.all((high - low < UNBOUNDED) & (np.maximum(-low, high) <= 2 * (high - low))))


def mlp_torso(
    x: tf.Tensor,
    spec: tf.TensorSpec,
    units: Sequence[int] = (128,),
    layer_norm: bool = False,
    frequencies: int = 0,
) -> tf.Tensor:
    """Dense ReLU layers on categories as one-hots, or on anything else flattened.

    `frequencies` gives each amount `FourierFeatures`, so that what is learned stays local.
    """
    if is_categorical(spec):
        x = one_hots(x, *bounds(spec))
    else:
        if is_standardized(spec):
            x = chain(x, [keras.layers.Flatten(autocast=False), Standardize()])
        else:
            x = _scaling(spec, lowest=-1)(x)
        if frequencies:
            x = chain(x, [keras.layers.Flatten(autocast=False), FourierFeatures(frequencies)])
    return chain(x, [keras.layers.Flatten(), *hidden_layers(dense, units, "relu", layer_norm)])


def grid_torso(
    x: tf.Tensor,
    spec: tf.TensorSpec,
    categories: int = 11,
    units: Sequence[int] = (128,),
    layer_norm: bool = False,
) -> tf.Tensor:
    """An MLP on a grid whose numbers are labels, such as MiniGrid's, and not brightnesses.

    Labels from `categories` on all look like the last. 0 gets no input: most cells have it, so
    it would make all states look alike, and what is learned of one would spread to every other.
    """
    if not spec.dtype.is_integer:
        raise ValueError(f"grid_torso needs whole numbers, not {spec.dtype.name}")
    x = Labels(categories - 1)(x)
    return chain(x, [keras.layers.Flatten(), *hidden_layers(dense, units, "relu", layer_norm)])


def is_categorical(spec: tf.TensorSpec) -> bool:
    """A bounded integer scalar is, and so is any spec with a true `is_categorical`."""
    low, high = bounds(spec)
    is_index = spec.shape.rank == 0 and spec.dtype.is_integer and np.isfinite(high - low)
    return bool(is_index or getattr(spec, "is_categorical", False))


def one_hots(x: tf.Tensor, low: np.ndarray, high: np.ndarray) -> tf.Tensor:
    """On a new last axis, as wide as the largest number of categories."""
    return chain(x, [CountFrom(low.astype(int).tolist()), OneHot(int(np.max(high - low)) + 1)])


@serializable
class MotionConv2D(keras.layers.Conv2D):
    """Sees a stack of frames as `gain` times each change between two, and the newest.

    A ball is a few faint pixels beside a large, still background, and is learned far
    sooner this way. The change of basis is linear, so it is made on the small kernel.
    """

    def __init__(self, *args: Any, gain: float, input_scale: float = 1.0, **kwargs: Any) -> None:
        if not gain > 0:
            raise ValueError(f"the motion's gain must be positive, not {gain!r}")
        super().__init__(*args, **kwargs)
        self.gain, self.input_scale = gain, input_scale

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return super().call(tf.cast(inputs, self.compute_dtype))

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        frames = self.input_scale * np.eye(inputs.shape[-1])
        basis = np.concatenate([self.gain * np.diff(frames, axis=0), frames[-1:]])
        on_frames = tf.einsum("cf,hwco->hwfo", tf.constant(basis, inputs.dtype), kernel)
        return super().convolution_op(inputs, on_frames)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "gain": self.gain, "input_scale": self.input_scale}


def cnn_torso(
    x: tf.Tensor,
    spec: tf.TensorSpec,
    convolutions: Sequence[Sequence[int | Sequence[int]]] | None = None,
    motion_gain: float | None = None,
    layer_norm: bool = False,
    leading_channels: int = _SMALLEST_NATURE_IMAGE - 1,
    pools: Sequence[int] | None = None,
    padding: str = "valid",
    square_images: bool = True,
) -> tf.Tensor:
    """ReLU convolutions: the Nature CNN, or a small one on images too small for it.

    `motion_gain` is for channels that are consecutive frames: see `MotionConv2D`.
    `pools` gives the side of a max-pool after each convolution, or 1 for none: what is learned of
    an object then holds nearby too. `padding` is Keras', for the convolutions.

    The channels are the last axis, unless the shape shows that they are the first. It does if
    the other two are equal (with `square_images`), if the first is under 5, or if the first alone
    is at most `leading_channels` long.
    """
    if spec.shape.rank not in (2, 3):
        raise ValueError(f"a CNN needs an image, not an observation of shape {spec.shape}")
    scaling, input_scale = _scaling(spec, lowest=0), 1.0
    origin, scale = scaling.origin_and_scale()
    holds_amounts = is_standardized(spec) and spec.dtype != tf.uint8  # Bytes are brightnesses.
    if not holds_amounts:
        if motion_gain is not None and np.ptp(scale) == 0 and not np.any(origin):
            input_scale = float(np.max(scale))  # Cheaper on the kernel than on each image.
        else:
            x = scaling(x)
    if spec.shape.rank == 2:
        x = keras.layers.Reshape([*spec.shape, 1], autocast=False)(x)
    elif has_channels_first(spec, leading_channels, square_images):
        x = keras.layers.Permute([2, 3, 1], autocast=False)(x)
    if holds_amounts:
        x = Standardize()(x)  # By channel.
    if convolutions is None:
        is_large = min(x.shape[1:3]) >= _SMALLEST_NATURE_IMAGE
        convolutions = NATURE_CONVOLUTIONS if is_large else SMALL_CONVOLUTIONS

    def convolution(index: int, activation: str | None) -> keras.layers.Layer:
        options: dict[str, Any] = {"activation": activation, "kernel_initializer": fan_in_uniform()}
        options["padding"] = padding
        if index == 0 and motion_gain is not None:
            # In bfloat16, a still background would not cancel.
            options |= {"gain": motion_gain, "input_scale": input_scale, "dtype": "float32"}
            return MotionConv2D(*convolutions[0], **options)
        return Conv2D(*convolutions[index], **options)

    pools = [1] * len(convolutions) if pools is None else pools
    if len(pools) != len(convolutions):
        raise ValueError(f"{len(convolutions)} convolutions need as many pools, not {pools}")
    for index, pool in enumerate(pools):
        kernel = convolutions[index][1]
        if padding == "valid" and np.any(np.greater(kernel, x.shape[1:3])):
            raise ValueError(
                f"an image of shape {spec.shape} is too small: convolution {index + 1} has a "
                f"kernel of {kernel}, and only {x.shape[1]} × {x.shape[2]} is left for it: "
                "use smaller convolutions, or larger images (in Atari, Atari.screen_size)"
            )
        x = chain(x, hidden_layers(convolution, [index], "relu", layer_norm))
        x = keras.layers.MaxPool2D(pool, padding="same")(x) if pool != 1 else x
    return keras.layers.Flatten()(x)


def has_channels_first(
    spec: tf.TensorSpec,
    leading_channels: int = _SMALLEST_NATURE_IMAGE - 1,
    square_images: bool = True,
) -> bool:
    first, middle, last = spec.shape
    is_short = first < _SMALLEST_IMAGE <= last or first <= leading_channels < min(middle, last)
    return is_short or (square_images and first != middle == last)


def is_image(spec: tf.TensorSpec, smallest: int = _SMALLEST_IMAGE) -> bool:
    """Whether `spec` is a grid with channels, or a large grid of bytes without."""
    if is_categorical(spec):
        return False
    if spec.shape.rank == 3:
        sides = spec.shape[1:] if has_channels_first(spec) else spec.shape[:2]
        return min(sides) >= smallest
    return (
        spec.shape.rank == 2
        and spec.dtype == tf.uint8
        and min(spec.shape) >= max(smallest, _SMALLEST_NATURE_IMAGE)
    )
