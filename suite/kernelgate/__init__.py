"""A benchmark regression gate."""
