"""One reported result, and its forms: a reporter file, text, and a Report for the gate."""

import numbers
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelgate.cases.registry import Report
from kernelgate.testing import messages
from kernelgate.testing.messages import Field
from kernelgate.worker.frameworks.tf_methods import report_of

PREFIX_VARIABLE = "TEST_REPORT_FILE_PREFIX"


@dataclass
class ReportEntry:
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

    def to_bytes(self) -> bytes:
        return messages.to_bytes(self._to_message())

    def to_text(self) -> str:
        return messages.to_text(self._to_message())

    def to_report(self) -> Report:
        return report_of(**vars(self))

    def _to_message(self) -> list[Field]:
        """Return a BenchmarkEntries that holds this entry."""
        entry = _unless_zero(
            Field(1, "name", self.name),
            Field(2, "iters", int(self.iters)),
            Field(3, "cpu_time", float(self.cpu_time or 0)),
            Field(4, "wall_time", float(self.wall_time or 0)),
            Field(5, "throughput", float(self.throughput or 0)),
        )
        for key, value in sorted(self.extras.items()):
            is_text = isinstance(value, str)
            one = Field(2, "string_value", value) if is_text else Field(1, "double_value", value)
            entry.append(Field(6, "extras", [Field(1, "key", key), Field(2, "value", [one])]))
        for metric in self.metrics:
            fields = _unless_zero(
                Field(1, "name", metric["name"]), Field(2, "value", float(metric["value"]))
            )
            fields += [
                Field(number, bound, _unless_zero(Field(1, "value", float(metric[bound]))))
                for number, bound in ((3, "min_value"), (4, "max_value"))
                if bound in metric
            ]
            entry.append(Field(7, "metrics", fields))
        return [Field(1, "entry", entry)]

    def create_file(self, prefix: str) -> Path:
        """Write the entry's reporter file. Raises FileExistsError rather than replace one."""
        data = self.to_bytes()
        path = prefix + self.name.replace("/", "__")
        with open(path, "xb") as file:
            file.write(data)
        return Path(os.path.abspath(path))


def _unless_zero(*fields: Field) -> list[Field]:
    return [field for field in fields if field.value]
