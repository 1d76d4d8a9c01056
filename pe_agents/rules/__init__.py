"""Pure tensor functions from Q-values to actions, targets and TD errors.

A rule maps online and target Q-values, both `[batch, heads, actions]`, to one action
for each head, `[batch, heads]`. It never picks an action whose value is `-inf`.
"""

from pe_agents.rules.actions import Rule, greedy_actions, swarm_actions, vote_actions
from pe_agents.rules.losses import q_learning
from pe_agents.rules.targets import lambda_returns, td_targets

__all__ = [
    "Rule",
    "greedy_actions",
    "lambda_returns",
    "q_learning",
    "swarm_actions",
    "td_targets",
    "vote_actions",
]
