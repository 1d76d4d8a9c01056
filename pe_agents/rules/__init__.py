"""Pure tensor functions from Q-values to actions, targets and TD errors.

A rule maps online and target Q-values, both `[batch, heads, actions]`, to one action
for each head, `[batch, heads]`. It never picks an action whose value is `-inf`.
"""

from pe_agents.rules.actions import (
    Rule,
    average_actions,
    greedy_actions,
    optimistic_actions,
    swarm_actions,
    upper_bound_actions,
    vote_actions,
)
from pe_agents.rules.committees import Committee
from pe_agents.rules.losses import q_learning, quantile_loss
from pe_agents.rules.policy_gradients import (
    clipped_surrogate_loss,
    generalized_advantages,
    group_advantages,
)
from pe_agents.rules.stateful import StatefulRule
from pe_agents.rules.targets import lambda_returns, td_targets

__all__ = [
    "Committee",
    "Rule",
    "StatefulRule",
    "average_actions",
    "clipped_surrogate_loss",
    "generalized_advantages",
    "greedy_actions",
    "group_advantages",
    "lambda_returns",
    "optimistic_actions",
    "q_learning",
    "quantile_loss",
    "swarm_actions",
    "td_targets",
    "upper_bound_actions",
    "vote_actions",
]
