"""Tensor and graph messages that share TensorFlow's wire format.

The classes come from a descriptor set in a private pool. Generated `_pb2` modules would refuse
any protobuf runtime older than the compiler that wrote them.
"""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

__all__ = [
    "AttrValue",
    "DataType",
    "FunctionDef",
    "FunctionDefLibrary",
    "GraphDef",
    "NameAttrList",
    "NodeDef",
    "OpDef",
    "TensorProto",
    "TensorShapeProto",
    "VersionDef",
]


def _load_pool() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    serialized = Path(__file__).with_name("descriptors.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(serialized).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _load_pool()


def _message_class(name: str) -> Any:
    message_class = message_factory.GetMessageClass(
        _POOL.FindMessageTypeByName(f"flowkernels.{name}")
    )
    message_class.__module__ = __name__  # where pickle looks for it
    return message_class


AttrValue: Any = _message_class("AttrValue")
FunctionDef: Any = _message_class("FunctionDef")
FunctionDefLibrary: Any = _message_class("FunctionDefLibrary")
GraphDef: Any = _message_class("GraphDef")
NameAttrList: Any = _message_class("NameAttrList")
NodeDef: Any = _message_class("NodeDef")
OpDef: Any = _message_class("OpDef")
TensorProto: Any = _message_class("TensorProto")
TensorShapeProto: Any = _message_class("TensorShapeProto")
VersionDef: Any = _message_class("VersionDef")

# DataType.DT_FLOAT is 1, DataType.Name(1) is "DT_FLOAT".
DataType: Any = EnumTypeWrapper(_POOL.FindEnumTypeByName("flowkernels.DataType"))
