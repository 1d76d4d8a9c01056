"""From gin's bindings to an environment, a device and an algorithm, to train or to play."""
