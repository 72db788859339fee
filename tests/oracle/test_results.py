"""TensorFlow's own classes, imported beside ours, parse the files that we write."""

import pytest
from google.protobuf import descriptor_pb2, json_format, text_format

from kernelgate.results import protos
from kernelgate.results.model import CaseResult, Machine, Metric, Run, SourceIdentity, Status
from kernelgate.results.store import read_run, write_run

test_log = pytest.importorskip("tensorflow.core.util.test_log_pb2", reason="needs TensorFlow")

PARSERS = {
    "pb": test_log.TestResults.FromString,
    "pbtxt": lambda data: text_format.Parse(data, test_log.TestResults()),
    "json": lambda data: json_format.Parse(data, test_log.TestResults()),
}
TIMED = CaseResult(
    "BM_é/8",
    wall_seconds=2e-9,
    samples=((1e-9, 2e-9), (3e-9,)),
    cpu_seconds=1e-9,
    iterations=7,
    metrics={"items_per_second": Metric(5.0, "items/s", "higher")},
)
RUN = Run(
    {TIMED.name: TIMED, "failed": CaseResult("failed", Status.ERROR, "oops")},
    machine=Machine(cpu="CPU", cores=2, cache_bytes={"L2": 512}),
    source=SourceIdentity(commit="abc"),
)


@pytest.mark.parametrize("extension", PARSERS)
def test_tensorflow_parses_and_rewrites_our_files(tmp_path, extension):
    write_run(RUN, tmp_path / f"run.{extension}")

    message = PARSERS[extension]((tmp_path / f"run.{extension}").read_bytes())

    entries = [(e.name, e.wall_time, e.cpu_time, e.iters) for e in message.entries.entry]
    assert entries == [("BM_é/8", 2e-9, 1e-9, 7), ("failed", 0, 0, 0)]
    assert (message.commit_id.hash, message.machine_configuration.cpu_info.num_cores) == ("abc", 2)
    message.DiscardUnknownFields()
    (tmp_path / "again").write_bytes(message.SerializeToString())
    assert read_run(tmp_path / "again") == RUN


@pytest.mark.parametrize("name", protos.TestResults.DESCRIPTOR.file.message_types_by_name)
def test_our_messages_have_tensorflows_fields(name):
    def layout(file):
        message = descriptor_pb2.DescriptorProto()
        file.message_types_by_name[name].CopyToProto(message)
        return {(field.number, field.name, field.type, field.label) for field in message.field}

    assert layout(protos.TestResults.DESCRIPTOR.file) == layout(
        test_log.TestResults.DESCRIPTOR.file
    )
