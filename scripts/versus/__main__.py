"""Run the races, print their tables on standard output, and write the raw figures to a file."""

import argparse
import functools
import importlib.metadata
import os
import platform
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelgate.git import GitFailed
from scripts.versus import VersusError, builds, first_use, tables
from scripts.versus.answers import require_same
from scripts.versus.figures import Figures, Row, Trial
from scripts.versus.races import Race, all_races
from scripts.versus.serve import load_cases
from scripts.versus.sides import Side, Sides
from scripts.versus.timing import alternate


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    try:
        pattern = re.compile(options.regex)
    except re.error as error:
        parser.error(f"not a regular expression: {error}")
    if options.trials < 1:
        parser.error("--trials must be at least 1")
    cases = load_cases(["tfports", "scripts.versus.cases"])
    races = [race for race in all_races(cases, options.release) if pattern.search(race.name)]
    if not races:
        parser.error(f"{pattern.pattern!r} finds no race; docs/versus.json lists their names")
    try:
        for program in dict.fromkeys(race.peer.program for race in races):
            if program in ("revision", "first use"):
                builds.kernels_of(options.release)
            elif program != "python":
                builds.cpp_program(program)
        if any(peer.tcmalloc for race in races for peer in race.peers):
            builds.tcmalloc()
    except (VersusError, GitFailed) as error:
        parser.exit(2, f"{error}\n")

    rows = {race: _empty_row(race) for race in races}
    failed: set[Race] = set()
    try:
        # A pair of processes is one observation, and trials minutes apart meet different noise.
        for number in range(1, options.trials + 1):
            with Sides(options.release) as sides:
                for race in (race for race in races if race not in failed):
                    _log(f"[{number}/{options.trials}] {race.name}", end=" ")
                    try:
                        rows[race].trials.append(_run_trial(race, sides, options.release))
                    except VersusError as error:
                        _log(f"failed: {error}")
                        failed.add(race)
                        sides.kill()
                    else:
                        _log(tables.ratio(rows[race].trials[-1].speedup))
    finally:  # an interrupted run keeps its finished rows
        _report([rows[r] for r in races if rows[r].trials and r not in failed], options.output)
    if failed:
        _log(f"Failed: {', '.join(race.name for race in races if race in failed)}")
    return 2 if failed else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.versus",
        description="Race the ports and the kernels against TensorFlow's C++ and other peers.",
        epilog="Exits 0 if every race ran and its answers agree, whoever won, and 2 otherwise.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("regex", nargs="?", default="", help="run the races whose names it finds")
    parser.add_argument("--trials", type=int, default=3, help="pairs of processes for each race")
    parser.add_argument("--release", default="719148e", help="the revision of ours to race")
    output = builds.BUILD_FOLDER / "figures.json"
    parser.add_argument("--output", type=Path, default=output, help="where the raw figures go")
    return parser


def _empty_row(race: Race) -> Row:
    cores = len(os.sched_getaffinity(0)) if race.ours.all_cores else 1
    return Row(race.section, race.name, race.peer_name, cores, [])


def _run_trial(race: Race, sides: Sides, revision: str) -> Trial:
    if race.ours.program == "first use":
        return first_use.trial(race.name, revision)
    ours, peers = sides.get("ours", race.ours), [sides.get("peer", peer) for peer in race.peers]
    with ThreadPoolExecutor() as pool:  # setting up and checking are not timed, so they overlap
        cases = [entrant.case for entrant in (race.ours, *race.peers)]
        _, *names = pool.map(Side.open, [ours, *peers], cases)
        settings = {
            ", ".join(filter(None, [name, *entrant.options])): functools.partial(peer.run, index)
            for entrant, peer, its_names in zip(race.peers, peers, names, strict=True)
            for index, name in enumerate(its_names)
        }
        trial = alternate(functools.partial(ours.run, 0), settings)
        our_answers, *their_answers = pool.map(Side.finish, [ours, *peers])
    if race.compares_answers:
        for answers in their_answers:
            require_same(our_answers, answers)
    return trial


def _report(rows: list[Row], output: Path) -> None:
    if not rows:
        return
    Figures(_machine(), importlib.metadata.version("tensorflow-cpu"), rows).save(output)
    print(tables.details(rows))
    if ports := tables.like_for_like(rows):
        print(f"\n{tables.summary(ports)}")
    _log(f"The raw figures are in {output}")


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {cpu}, CPython {platform.python_version()}"


def _log(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
