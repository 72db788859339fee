"""One reported result, and its forms: a reporter file, text, and a Report for the gate."""

import numbers
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelgate.cases.registry import Report

PREFIX_VARIABLE = "TEST_REPORT_FILE_PREFIX"


@dataclass
class Entry:
    """TensorFlow's BenchmarkEntry, without protobuf. Times are seconds per iteration."""

    name: str
    iters: int = 0
    cpu_time: float | None = None
    wall_time: float | None = None
    throughput: float | None = None
    extras: dict[str, float | str] = field(default_factory=dict)
    metrics: list[dict[str, Any]] = field(default_factory=list)

    def set_extra(self, name: str, value: object) -> None:
        is_number = isinstance(value, numbers.Number)
        self.extras[name] = float(value) if is_number else str(value)  # type: ignore[arg-type]

    def to_message(self) -> Any:
        """Return a BenchmarkEntries that holds this entry."""
        from kernelgate.results.protos import BenchmarkEntries

        message = BenchmarkEntries()
        entry = message.entry.add(
            name=self.name,
            iters=self.iters,
            cpu_time=self.cpu_time,
            wall_time=self.wall_time,
            throughput=self.throughput,
        )
        for name, value in self.extras.items():
            kind = "string_value" if isinstance(value, str) else "double_value"
            setattr(entry.extras[name], kind, value)
        for metric in self.metrics:
            added = entry.metrics.add(name=metric["name"], value=metric["value"])
            for bound in metric.keys() & {"min_value", "max_value"}:
                getattr(added, bound).value = metric[bound]
        return message

    def to_bytes(self) -> bytes:
        return bytes(self.to_message().SerializeToString(deterministic=True))

    def to_report(self) -> Report:
        counters = {name: value for name, value in self.extras.items() if isinstance(value, float)}
        counters |= {metric["name"]: float(metric["value"]) for metric in self.metrics}
        if self.throughput:
            counters["throughput"] = self.throughput
        return Report(
            name=self.name,
            wall_seconds=self.wall_time,
            cpu_seconds=self.cpu_time,
            iterations=self.iters,
            label=str(self.extras.get("label", "")),
            counters=counters,
        )

    def create_file(self, prefix: str) -> Path:
        """Write the entry's reporter file. Raises FileExistsError rather than replace one."""
        data = self.to_bytes()
        path = prefix + self.name.replace("/", "__")
        with open(path, "xb") as file:
            file.write(data)
        return Path(os.path.abspath(path))
