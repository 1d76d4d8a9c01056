"""TF-Agents networks, policies and agents."""

from pe_agents.agents.backups import SampledBackup
from pe_agents.agents.ensemble import EnsembleAgent, Rules
from pe_agents.agents.policies import CollectPolicy, EvaluationPolicy, Exploration
from pe_agents.agents.posterior_backup import PosteriorBackup
from pe_agents.agents.q_network import QNetwork

__all__ = [
    "CollectPolicy",
    "EnsembleAgent",
    "EvaluationPolicy",
    "Exploration",
    "PosteriorBackup",
    "QNetwork",
    "Rules",
    "SampledBackup",
]
