"""Job-shop scheduling: each job is a sequence of operations, and a machine does one at a time.

Importing this package loads no TensorFlow, and using it no TF-Agents.
"""

from pe_agents.scheduling.scheduler import Schedule, schedule

__all__ = ["Schedule", "schedule"]
