"""The environment that a measured process starts in."""

import os
import sys
from pathlib import Path

import pytest

from kernelgate.measure.processes import environment_for
from kernelgate.measure.side import Side
from kernelgate.results.model import SourceIdentity

POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")


@pytest.fixture
def environment(monkeypatch, tmp_path):
    side = Side("new", Path(sys.executable), tmp_path, SourceIdentity(), tmp_path)

    def environment(threads, **inherited):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", inherited)
            return environment_for(side, threads)

    return environment


@pytest.mark.parametrize(
    ("threads", "inherited", "size"),
    [(1, "", "1"), (4, "", "4"), (1, "16", "1"), (4, "2", "2"), (4, "0", "4"), (4, "8,2", "4")],
)
def test_pools_fit_the_cases_cores_and_a_users_lower_limit(environment, threads, inherited, size):
    given = environment(threads, OMP_NUM_THREADS=inherited)

    assert {given[name] for name in POOLS} == {size}


def test_a_whole_program_sizes_its_own_pools(environment):
    assert environment(None).keys().isdisjoint(POOLS)


def test_malloc_is_left_as_the_user_has_it(environment):
    given = environment(1, MALLOC_TRIM_THRESHOLD_="4096")

    assert {name: given[name] for name in given if "MALLOC" in name} == {
        "MALLOC_TRIM_THRESHOLD_": "4096"
    }
