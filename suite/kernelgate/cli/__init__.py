"""Arguments, configuration and exit codes: the only place that prints or exits."""
