"""The memory in which one thread runs a plan."""

import numpy as np

from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import parallel
from flowkernels.graph.boundary import Workspace, data_address, filled, shape_at
from flowkernels.graph.channels import Transfers
from flowkernels.graph.dtypes import Array, DType
from flowkernels.graph.layout import COUNT_MASK, MACHINE, REGION, TASK, UNKNOWN_COST, Status
from flowkernels.graph.machine import load_loops
from flowkernels.graph.ops.chains import MAX_STEPS
from flowkernels.graph.plan import Plan, Unit


class RunState(Workspace):
    """A `MACHINE` and all that it points to. After a failure it is closed, never reused."""

    transfers: Transfers | None = None

    def __init__(
        self, plan: Plan, feed_specs: Array, result_dtypes: list[DType], threads: int
    ) -> None:
        super().__init__(plan.max_outputs, result_dtypes)
        self.plan = plan
        self.pending: dict[Unit, Array] = {}
        self.slots: dict[Unit, Array] = {}
        self._parked: dict[Unit, Array] = {}
        self._costs: list[Array] = []
        self.regions = np.concatenate([unit.regions for unit in plan.units])
        for unit in plan.units:
            own = self.regions[unit.first_region : unit.first_region + len(unit.regions)]
            for field, arrays, size in (
                ("pending", self.pending, unit.size),
                ("slots", self.slots, unit.nodes["first_slot"][-1]),
                ("parked", self._parked, unit.size),
            ):
                arrays[unit] = np.zeros(size, np.int64)
                own[field] = data_address(arrays[unit])
            if threads > 1 and unit.kernel_count > 1:
                self._costs.append(np.full(unit.size, UNKNOWN_COST))
                own["costs"] = data_address(self._costs[-1])

        self.ready = np.zeros(max(unit.size for unit in plan.units) + 1, np.int32)
        self._parts = {
            "call": self.call,
            "steps": plan.steps,
            "regions": self.regions,
            "ready": self.ready,
            "tasks": np.zeros(sum(unit.loop_count for unit in plan.units), TASK.dtype),
            "transfers": np.zeros(max(unit.transfer_count for unit in plan.units), np.int32),
            "room_to_defer": np.empty(len(self.ready) if self._costs else 0, np.int32),
            "feeds": np.zeros(self.regions["entry_count"][0], np.int64),
            "feed_specs": feed_specs,
        }
        self.machine = filled(MACHINE, self._parts)
        self.machine["threads"] = threads
        if len(self.regions) > 1:
            self.machine["take_loop_task"] = load_loops().address
        self.address = data_address(self.machine)

    def load_pool(self) -> None:
        self.machine["run_batch"], self.machine["work"] = (f.address for f in parallel.load())

    def abandon(self) -> None:
        """Give back all that a failed run holds."""
        if self.transfers:
            self.transfers.close()
        self.close()

    def current_region(self) -> int:
        distance_bytes = int(self.machine["region"]) - int(self.machine["regions"])
        return distance_bytes // REGION.dtype.itemsize

    def error(self, status: int) -> Exception:
        if status == Status.UNCONVERTED_FEEDS:  # although Python has converted them
            return MemoryError("no memory is left for the feeds")
        region = self.current_region()
        unit, index = self.plan.regions[region], int(self.machine["failed_node"])
        if status == Status.KERNEL_FAILED:
            values = self.slots[unit][unit.slots(index)][: MAX_STEPS + 1].tolist()
            shapes = [shape_at(value) for value in values if value]
            failure = int(self.machine["failure"])
            error = unit.error(index, failure, shapes)
        elif status == Status.DEAD_RESULT:
            error = InvalidArgumentError(
                f"{unit.describe(index)} found a dead tensor: it is on a branch that was not taken"
            )
        elif status == Status.EXITED_TWICE:
            error = InvalidArgumentError(
                f"{unit.describe(index)} got a live value in more than one iteration"
            )
        else:
            waiting = self.pending[unit][: self.regions["size"][region]] & COUNT_MASK
            error = InvalidArgumentError(
                f"{unit.describe(int(np.flatnonzero(waiting)[0]))} can never run: "
                "a loop before it waits for one of its own outputs"
            )
        if unit.function:
            return type(error)(f"in the function {unit.function!r}: {error}")
        return error
