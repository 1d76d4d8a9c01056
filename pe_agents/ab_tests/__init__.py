"""A/B/n tests on a fixed budget: counts in, the next batch's traffic and a decision out.

Importing this package loads no TensorFlow, and using it no TF-Agents or Reverb.
"""

from pe_agents.ab_tests.allocation import OutsideTrainingRange, allocate
from pe_agents.ab_tests.estimation import Estimate, estimate
from pe_agents.ab_tests.priors import Prior, fit_prior

__all__ = ["Estimate", "OutsideTrainingRange", "Prior", "allocate", "estimate", "fit_prior"]
