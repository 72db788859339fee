"""Lists a project's cases, and sees whether they still run. Nothing here is a measurement."""

from collections.abc import Mapping

from kernelgate.gate.request import Monitor, Request
from kernelgate.gate.selection import select, take_shard
from kernelgate.measure.rounds import Plan, Rounds
from kernelgate.measure.runner import Listing
from kernelgate.measure.side import Side
from kernelgate.report.sentences import sentences
from kernelgate.results.model import CaseResult, Run, Status
from kernelgate.settings.project import Project


def list_selected(
    project: Project, side: Side, request: Request
) -> tuple[list[Listing], list[str]]:
    """Return the cases and the files that cannot be imported, and notes on what is left out."""
    with Rounds(project, [side]) as rounds:
        [listings] = rounds.discover()
    return _selected(listings, request), sentences(rounds.runners[0].left_out())


def run_once(project: Project, side: Side, request: Request, monitor: Monitor) -> Run:
    """Set each case up, call it once and check it."""
    with Rounds(project, [side]) as rounds:
        [listings] = rounds.discover()
        plans = [
            Plan(listing.name, (listing,), verifying=True, once=True)
            for listing in _selected(listings, request)
        ]
        monitor.begin("Running each case once", len(plans))
        results: dict[str, list[CaseResult]] = {plan.name: [] for plan in plans}
        for measurement in rounds.run(plans):
            results[measurement.plan.name] += [seen.result for seen in measurement.sides[0]]
            monitor.step(measurement.plan.name)
    cases: dict[str, CaseResult] = {}
    for result in (result for reported in results.values() for result in reported):
        if result.name not in cases or result.status is Status.ERROR:
            cases[result.name] = result
    return Run(cases, notes=tuple(sentences(rounds.runners[0].left_out())))


def _selected(listings: Mapping[str, Listing], request: Request) -> list[Listing]:
    """A broken file may hold any case, so every pattern selects it."""
    broken = [name for name, listing in listings.items() if listing.error]
    names = select(
        {name: listing.tags for name, listing in listings.items()}, request, always=broken
    )
    return [listings[name] for name in take_shard(names, request)[0]]
