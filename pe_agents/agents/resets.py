"""Making a network forget now and then, so that it stays able to learn (Nikishin et al. 2022)."""

import collections
from collections.abc import Sequence

import tensorflow as tf

from networks import keras
from pe_agents.runtime import clock, xla

_SHARE_LOST_BY_CONVOLUTIONS = 0.5  # As in BBF (Schwarzer et al. 2023).


class Resets(tf.Module):
    """Cuts the run into equal parts, and starts each from the network's first weights again."""

    def __init__(self, count: int, network: keras.Model) -> None:
        super().__init__()
        self._count = count
        self.done = tf.Variable(0.0, trainable=False)
        self.first_weights = [tf.Variable(x, trainable=False) for x in network.trainable_weights]

    def start_from(self, network: keras.Model) -> None:
        """Takes its present weights as the first."""
        for first, weight in zip(self.first_weights, network.trainable_weights, strict=True):
            first.assign(weight)

    def apply_if_due(self, networks: Sequence[keras.Model]) -> None:
        """To the network and its copies."""
        due, _ = clock.current().part_of_learning(self._count)
        for network in dict.fromkeys(networks):
            convolutions = [x for x in network.submodules if isinstance(x, keras.layers.Conv2D)]
            shrunk = {x.ref() for layer in convolutions for x in layer.weights}
            by_share = collections.defaultdict(list)
            for weight, first in zip(network.trainable_weights, self.first_weights, strict=True):
                share = _SHARE_LOST_BY_CONVOLUTIONS if weight.ref() in shrunk else 1
                by_share[share].append((weight, first))
            for share, pairs in by_share.items():
                weights, firsts = zip(*pairs, strict=True)
                xla.move_if(due > self.done, weights, firsts, share)
        self.done.assign(due)  # It falls if the run is made longer.
