"""The networks for sets.

`general` suits any task, and `paper` has the four of Xu et al. 2024. `posterior` is made for
the bandit, and `splitting` for A/B/n tests.
"""
