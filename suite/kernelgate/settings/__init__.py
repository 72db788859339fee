"""Reads `[tool.kernelgate]`, from today's pyproject.toml or an old revision's."""
