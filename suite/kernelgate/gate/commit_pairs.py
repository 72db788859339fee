"""Measures one case at two commits, with one version of its benchmark on both."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from kernelgate.errors import KernelgateError
from kernelgate.gate.case_log import NEW, OLD, CaseLog, Task
from kernelgate.gate.comparing.one_suite import with_one_suite
from kernelgate.gate.experiment import Choice, Listings, Question, measure_pairs
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge.paired import Decision
from kernelgate.measure.side import Side
from kernelgate.report.sentences import sentence
from kernelgate.results.model import Interval
from kernelgate.results.quantities import quantities_of
from kernelgate.settings.project import Project
from kernelgate.sides.sides import Sides
from kernelgate.sides.today import Today
from kernelgate.sides.version import Version
from kernelgate.sides.versions import revision_version

_Item = TypeVar("_Item")
IsSettled = Callable[[Interval, int], bool]  # is asked at each look, with the count of pairs


@dataclass(frozen=True)
class Ratio:
    interval: Interval  # the later commit against the earlier
    by_own_versions: bool = False  # no one version of the benchmark runs on both commits


class CommitPairs:
    """Prefers the benchmark of the commit `latest`, so that every ratio is of the same work."""

    def __init__(
        self, project: Project, name: str, quantity: str, threshold: float, latest: str
    ) -> None:
        policy = dataclasses.replace(
            project.policy, threshold=threshold, thresholds={}, gated=(quantity,)
        )
        self._project = dataclasses.replace(project, policy=policy)
        self._name = policy.current_name(name)
        self._quantity = quantity
        self._today = Today(self._project)
        self._latest = revision_version(self._today, latest)

    def measure(self, old: str, new: str, is_settled: IsSettled) -> Ratio:
        """Raise KernelgateError if the case does not run at both commits."""
        before, after = (revision_version(self._today, commit) for commit in (old, new))
        with Sides(self._today, before, after) as sides:
            for unmet in sides.unmet:
                raise KernelgateError(f"cannot install {', '.join(unmet.subjects)}: {unmet.error}")

            def measure(old: Version, new: Version) -> Ratio:
                interval = self._measure(sides.check_out(old), sides.check_out(new), is_settled)
                return Ratio(interval, by_own_versions=old.suite_differs(new))

            return with_one_suite(measure, sides.old, sides.new, preferred=self._latest)

    def _measure(self, old: Side, new: Side, is_settled: IsSettled) -> Interval:
        name, quantity = self._name, self._quantity

        def choose(*listings: Listings) -> Choice:
            return Choice(self._tasks(listings, (old, new)))

        def pursues(log: CaseLog) -> bool:
            return log.is_paired and name in self._by_current_name(log.pairs)

        def wants_more(reported: str, decision: Decision, pairs: int) -> bool:
            finding = decision.findings.get(quantity)
            is_wanted = self._project.policy.current_name(reported) == name
            return is_wanted and finding is not None and not is_settled(finding.interval, pairs)

        question = Question(choose, pursues, wants_more, following=quantity)
        request = Request(budget_seconds=math.inf)
        paired = measure_pairs(self._project, (old, new), question, request, Monitor())
        for reason in paired.unchecked:
            raise KernelgateError(sentence(reason))
        for index, side in ((OLD, old), (NEW, new)):
            self._require_quantity(paired.logs, index, side.label)
        decision = self._by_current_name(paired.decisions).get(name)
        if decision is None or quantity not in decision.findings:
            raise KernelgateError(
                f"the {quantity} of {name} cannot be compared between the commits"
            )
        return decision.findings[quantity].interval

    def _tasks(self, listings: tuple[Listings, ...], sides: tuple[Side, Side]) -> list[Task]:
        """Choose the case itself, or else all that time themselves, as one may report it."""
        name, (old, new) = self._name, map(self._by_current_name, listings)
        for side, listed in zip(sides, (old, new), strict=True):
            if name not in listed and not any(case.self_timed for case in listed.values()):
                if broken := next((case for case in listed.values() if case.error), None):
                    raise KernelgateError(f"{broken.file} of {side.label}: {broken.error}")
                raise _absent(name, side.label)
        keys = [name] if name in old and name in new else [k for k in new if new[k].self_timed]
        return [Task(new[k].name, (old[k], new[k]), old[k].name) for k in keys if k in old]

    def _require_quantity(self, logs: Mapping[str, CaseLog], side: int, label: str) -> None:
        name, quantity = self._name, self._quantity
        results = {
            key: result for log in logs.values() for key, result in log.results(side).items()
        }
        if (result := self._by_current_name(results).get(name)) is None:
            raise _absent(name, label)
        if result.ended_early:
            raise KernelgateError(f"{name} does not run at {label}: {result.message}")
        judged = [key for key, metric in quantities_of(result).items() if metric.better]
        if quantity not in judged:
            known = ", ".join(judged) or "none"
            raise KernelgateError(f"{name} has no {quantity} at {label}; its quantities: {known}")

    def _by_current_name(self, items: Mapping[str, _Item]) -> dict[str, _Item]:
        return {self._project.policy.current_name(name): item for name, item in items.items()}


def _absent(name: str, label: str) -> KernelgateError:
    return KernelgateError(f"{label} has no case {name!r}; `kernelgate list` shows today's names")
