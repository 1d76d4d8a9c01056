"""Training the policy that `allocate` plays. Unlike the rest of `ab_tests`, it needs TF-Agents."""
