"""Message classes that share a wire format with TensorFlow's test_log.proto.

They come from a descriptor set in a private pool: generated code would refuse older protobuf
runtimes. After editing a .proto file, run scripts/generate_protos.py.
"""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

__all__ = ["POOL", "BenchmarkEntries", "BenchmarkEntry", "TestResults"]

POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    Path(__file__).with_name("descriptors.binpb").read_bytes()
).file:
    POOL.AddSerializedFile(_file.SerializeToString())


def _message_class(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"kernelgate.{name}"))


BenchmarkEntry = _message_class("BenchmarkEntry")
BenchmarkEntries = _message_class("BenchmarkEntries")
TestResults = _message_class("TestResults")
