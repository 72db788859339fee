"""TensorFlow's `tf.test.main`, for a file that is run as a program."""

import argparse
import faulthandler
import re
import sys
import unittest
from collections.abc import Sequence
from typing import NoReturn

from kernelgate.testing import methods
from kernelgate.worker.frameworks.tf_methods import method_names


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run the file's unit tests or, given `--benchmark_filter=REGEX`, its benchmarks; then exit.

    `--benchmarks` is that flag's older name. The expression is searched for in
    `module.Class.method`, and `all` selects everything. Raises ValueError if nothing matches.
    """
    if sys.__stderr__ and not faulthandler.is_enabled():
        faulthandler.enable(
            sys.__stderr__
        )  # `sys.stderr` may have been replaced by one with no file
    program, *words = list(sys.argv if argv is None else argv) or ["main"]
    parser = argparse.ArgumentParser(prog=program, add_help=False, allow_abbrev=False)
    # absl takes a flag with one dash or two.
    words = [f"-{word}" if word.startswith("-benchmark") else word for word in words]
    parser.add_argument("--benchmark_filter", "--benchmarks", dest="pattern")
    arguments, others = parser.parse_known_args(words)
    unittest_argv = methods.parse_absl_flags([program, *others])
    if arguments.pattern is None:
        unittest.main(argv=unittest_argv)
    else:
        _run_benchmarks(arguments.pattern)
    sys.exit(0)


def _run_benchmarks(pattern: str) -> None:
    selected = [
        (cls, name)
        for cls in methods.CLASSES
        for name in method_names(cls)
        if pattern == "all" or re.search(pattern, f"{cls.__module__}.{cls.__name__}.{name}")
    ]
    if not selected:
        raise ValueError(f"No benchmarks matched the pattern: '{pattern}'")
    for cls, name in selected:
        try:
            methods.run_method(cls, name)
        except unittest.SkipTest as skip:
            print(f"{cls.__name__}.{name} skipped: {skip}", file=sys.stderr)  # noqa: T201
