"""TF-Agents networks, policies and agents."""

from pe_agents import moved
from pe_agents.agents.backups import SampledBackup
from pe_agents.agents.ensemble import EnsembleAgent, Rules
from pe_agents.agents.policies import CollectPolicy, EvaluationPolicy, Exploration
from pe_agents.agents.q_network import QNetwork

__all__ = [
    "CollectPolicy",
    "EnsembleAgent",
    "EvaluationPolicy",
    "Exploration",
    "QNetwork",
    "Rules",
    "SampledBackup",
]
_moved_names, __getattr__ = moved.reexports(__name__)
__all__ += _moved_names
