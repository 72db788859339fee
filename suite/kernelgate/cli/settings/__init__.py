"""Reads `[tool.kernelgate]` and the `--suite` options into a Project."""

from kernelgate.cli.settings.loading import load_project
from kernelgate.cli.settings.rules import parse_threshold

__all__ = ["load_project", "parse_threshold"]
