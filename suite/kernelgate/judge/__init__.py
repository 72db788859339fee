"""Statistics, verdicts, policy and change points, all as pure functions."""
