"""The flows behind the commands: they join measuring, replay and judging."""
