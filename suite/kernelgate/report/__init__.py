"""Renders results and comparisons as text; writes and prints nothing."""
