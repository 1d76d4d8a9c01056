"""What all of the project's layers share: initial weights and serialisation."""

from typing import Any

import keras

# Saved models name their layers by this package, so it never changes.
serializable = keras.saving.register_keras_serializable(package="pe_agents")


def fan_in_uniform(stacked: int = 1) -> keras.initializers.Initializer:
    """Uniform in ±1/√fan-in, for `stacked` kernels along a leading axis.

    Each weight needs an instance of its own: one instance repeats its values.
    """
    return keras.initializers.VarianceScaling(stacked / 3, "fan_in", "uniform")


def dense(units: int, activation: str | None = None, use_bias: bool = True) -> keras.layers.Dense:
    return keras.layers.Dense(
        units, activation, use_bias=use_bias, kernel_initializer=fan_in_uniform()
    )


class Layer(keras.layers.Layer):
    """A layer that hands a padding mask on to the next.

    Keras derives `get_config` from the constructor's arguments.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
