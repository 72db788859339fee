"""What a test may read from pytest-benchmark's `benchmark.stats`."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any


class Stats:
    """Each value is in seconds for one call."""

    def __init__(self, seconds: Sequence[float]) -> None:
        self.data, self.sorted_data = list(seconds), sorted(seconds)
        self.rounds, self.total = len(seconds), sum(seconds)
        self.min, self.max = min(seconds), max(seconds)
        self.mean, self.median = statistics.fmean(seconds), statistics.median(seconds)
        self.stddev = statistics.stdev(seconds) if len(seconds) > 1 else 0.0
        self.ops = 1 / self.mean if self.mean else 0.0
        self.q1, self.q3 = (_quantile(self.sorted_data, share) for share in (0.25, 0.75))
        self.iqr = self.q3 - self.q1
        low, high = self.q1 - 1.5 * self.iqr, self.q3 + 1.5 * self.iqr
        inliers = [value for value in seconds if low <= value <= high]
        self.ld15iqr, self.hd15iqr = min(inliers), max(inliers)
        self.iqr_outliers = len(seconds) - len(inliers)
        self.stddev_outliers = sum(abs(value - self.mean) > self.stddev for value in seconds)
        self.outliers = f"{self.stddev_outliers};{self.iqr_outliers}"

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.endswith("data")}


class Metadata:
    """Describes a measurement. Its statistics can be read by attribute or by key."""

    has_error, cprofile_stats = False, None
    _DESCRIBING = ("group", "name", "fullname", "params", "param", "extra_info")

    def __init__(
        self, fixture: Any, seconds: Sequence[float], iterations: int, options: Mapping[str, Any]
    ) -> None:
        self.fixture, self.iterations, self.options = fixture, iterations, dict(options)
        self.stats = Stats(seconds)
        vars(self).update({name: getattr(fixture, name) for name in self._DESCRIBING})
        vars(self).update(vars(self.stats))

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

    def as_dict(
        self,
        include_data: bool = True,
        flat: bool = False,
        stats: bool = True,
        cprofile: Any = None,
    ) -> dict[str, Any]:
        described = {name: self[name] for name in (*self._DESCRIBING, "options")}
        if not stats:
            return described
        numbers = self.stats.as_dict() | {"iterations": self.iterations}
        if include_data:
            numbers["data"] = self.stats.data
        return described | (numbers if flat else {"stats": numbers})


def _quantile(ordered: Sequence[float], share: float) -> float:
    """Hazen's method, which gives pytest-benchmark's quartiles."""
    last = len(ordered) - 1
    index, weight = divmod(min(max(len(ordered) * share - 0.5, 0), last), 1)
    below, above = ordered[int(index)], ordered[min(int(index) + 1, last)]
    return below + weight * (above - below)
