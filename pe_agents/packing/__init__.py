"""Online bin packing: items arrive one by one, and each must be placed at once.

Importing this package loads no TensorFlow, and using it no TF-Agents.
"""

from pe_agents.packing.packer import UnfamiliarSizes, pack

__all__ = ["UnfamiliarSizes", "pack"]
