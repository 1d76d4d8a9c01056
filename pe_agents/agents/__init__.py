"""The contract for algorithms, and TF-Agents networks, policies and agents."""

from pe_agents.agents.algorithm import Algorithm, Setup
from pe_agents.agents.backups import Losses, SampledBackup
from pe_agents.agents.dqn import ensemble_dqn
from pe_agents.agents.ensemble import EnsembleAgent, Rules
from pe_agents.agents.muon import Muon
from pe_agents.agents.policies import (
    EpsilonGreedyPolicy,
    EvaluationPolicy,
    Exploration,
    ExportablePolicy,
    SeededPolicy,
)
from pe_agents.agents.q_lambda_agent import QLambdaAgent
from pe_agents.agents.q_network import QNetwork

DEFAULT_ALGORITHM = ensemble_dqn

__all__ = [
    "Algorithm",
    "EnsembleAgent",
    "EpsilonGreedyPolicy",
    "EvaluationPolicy",
    "Exploration",
    "ExportablePolicy",
    "Losses",
    "Muon",
    "QLambdaAgent",
    "QNetwork",
    "Rules",
    "SampledBackup",
    "SeededPolicy",
    "Setup",
]
