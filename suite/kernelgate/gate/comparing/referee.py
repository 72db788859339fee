"""Judges a paired comparison's cases on whatever its rounds have measured so far."""

import dataclasses
from collections.abc import Mapping, Sequence

from kernelgate.judge import intervals, stopping
from kernelgate.judge.cases import Rules, judge_case, match_names
from kernelgate.judge.model import CaseComparison, Verdict
from kernelgate.measure.rounds import Crew, Task
from kernelgate.results.model import CaseResult, Status


class Referee:
    """`stored` holds the baseline file's results, by the name under which they are listed."""

    def __init__(
        self, crews: Sequence[Crew], stored: Mapping[str, Sequence[CaseResult]], rules: Rules
    ) -> None:
        self._old, self._new = crews
        self._stored = stored
        self._rules = rules
        self.log_ratios: dict[str, list[float]] = {}
        self.judged_by_cpu: set[str] = set()

    def undecided(self, tasks: Sequence[Task], *, strict: bool) -> list[Task]:
        return [
            task
            for task in tasks
            if any(stopping.needs_more_pairs(case, strict=strict) for case in self.cases_of(task))
        ]

    def cases_of(self, task: Task) -> list[CaseComparison]:
        old, new = self._old_results(task), self._new.results(task.name)
        old_names = match_names(old, new, self._rules.policy)
        return [
            self._judge(task, name, old.get(old_names.get(name, "")), new.get(name))
            for name in {**new, **old_names}
        ]

    def _judge(
        self, task: Task, name: str, old: CaseResult | None, new: CaseResult | None
    ) -> CaseComparison:
        """By the typical slice's wall time, unless another view of the pairs knows better."""
        typical, total, by_cpu = self._views(task, old.name if old else "", name)
        case = judge_case(name, old, new, self._rules, typical)
        self.log_ratios[name] = typical
        self.judged_by_cpu.discard(name)
        if case.pairs < 2 or case.verdict is Verdict.REGRESSED:
            return case

        if intervals.reveals_rare_costs(total, typical, case.threshold):
            self.log_ratios[name], view = total, "by total time, as some slices take much longer"
        # On crowded cores the wall time of threads spreads by 25% from pair to pair, and their CPU
        # time by 3%. That settles a case which the wall time leaves open and does not contradict.
        elif (
            by_cpu != typical
            and case.verdict is Verdict.INCONCLUSIVE
            and intervals.admits(typical, by_cpu)
        ):
            self.log_ratios[name], view = by_cpu, "by CPU time"
            self.judged_by_cpu.add(name)
        else:
            return case
        case = judge_case(name, old, new, self._rules, self.log_ratios[name])
        return dataclasses.replace(case, reason="; ".join(filter(None, [case.reason, view])))

    def _views(
        self, task: Task, old_name: str, name: str
    ) -> tuple[list[float], list[float], list[float]]:
        """Each pair's log-ratio: of typical slices, of all together, and of crowded CPU time."""
        before = self._old.seen[task.name].get(old_name, {})
        typical, total, by_cpu = [], [], []
        for index, after in self._new.seen[task.name].get(name, {}).items():
            if after.samples and index in before and before[index].samples:
                slices = before[index].samples[0], after.samples[0]
                typical.append(intervals.within_pair(*slices))
                total.append(intervals.of_totals(*slices))
                old_cpu = self._old.crowded_cpu_seconds.get((task.name, index))
                new_cpu = self._new.crowded_cpu_seconds.get((task.name, index))
                by_cpu.append(
                    intervals.within_pair(old_cpu, new_cpu) if old_cpu and new_cpu else typical[-1]
                )
        return typical, total, by_cpu

    def _old_results(self, task: Task) -> dict[str, CaseResult]:
        replayed = self._old.results(task.name)
        stored = {result.name: result for result in self._stored.get(task.old_name, ())}
        listing = task.listings[0]
        if not replayed and not stored and listing is not None:
            # Gone or redefined, so never run: only its name and version are known.
            known = CaseResult(listing.name, Status.NOT_TIME, version=listing.version)
            return {listing.name: known}
        for name, result in stored.items():
            again = replayed.get(name)
            # What failed or ran when the baseline was recorded cannot be undone by replaying it.
            if again is None or result.status is Status.ERROR or again.status is Status.SKIPPED:
                replayed[name] = result
        return replayed
