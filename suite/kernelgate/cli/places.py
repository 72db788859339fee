"""The flags that say where cases are measured."""

import argparse
import dataclasses
import sys

from kernelgate.gate.request import Request
from kernelgate.measure.cores import physical_cores


def add_place(parser: argparse.ArgumentParser, *, cluster: bool = True) -> None:
    places = parser.add_mutually_exclusive_group()
    places.add_argument(
        "--jobs",
        type=_job_count,
        metavar="N",
        help="measure N batches of cases at once, each on cores of its own "
        "(default: up to 4 for a large suite of @benchmark cases, or else 1)",
    )
    if cluster:
        places.add_argument(
            "--cluster",
            type=_address,
            metavar="ADDRESS",
            help="measure on the workers of this Dask scheduler, such as tcp://127.0.0.1:8786",
        )


def with_place(request: Request, arguments: argparse.Namespace) -> Request:
    jobs = arguments.jobs
    if jobs and jobs > (cores := len(physical_cores())):
        print(f"Running {cores} job(s), not {jobs}: each needs a physical core.", file=sys.stderr)
        jobs = cores
    return dataclasses.replace(request, jobs=jobs, cluster=arguments.cluster or "")


def _address(text: str) -> str:
    if not text.strip():  # as from a variable that was never set
        raise argparse.ArgumentTypeError("the address is empty")
    return text.strip()


def _job_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 7 and int(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of jobs, such as 4")
    return int(text)
