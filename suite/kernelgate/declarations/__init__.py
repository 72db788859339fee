"""Reads what a pyproject.toml declares to be measured, whether today's or an old revision's."""
