// What the families on TensorFlow's runtime share: building graphs, and a device to run them on.

#pragma once

#include "serve.h"
#include "tensorflow/core/common_runtime/device_factory.h"
#include "tensorflow/core/common_runtime/device_mgr.h"
#include "tensorflow/core/common_runtime/process_function_library_runtime.h"
#include "tensorflow/core/framework/function.h"
#include "tensorflow/core/graph/graph.h"
#include "tensorflow/core/graph/node_builder.h"
#include "tensorflow/core/public/session_options.h"
#include "tensorflow/core/public/version.h"

namespace versus {

namespace tf = tensorflow;

inline tf::NodeBuilder NewNode(tf::Graph& graph, const char* op) {
  return tf::NodeBuilder(graph.NewName(op), op);
}

inline tf::Node* Add(tf::Graph& graph, tf::NodeBuilder builder) {
  tf::Node* node;
  Ok(builder.Finalize(&graph, &node));
  return node;
}

// NodeBuilder would copy a large value several times.
inline tf::Node* Constant(tf::Graph& graph, const tf::Tensor& value) {
  tf::NodeDef definition;
  definition.set_name(graph.NewName("Const"));
  definition.set_op("Const");
  (*definition.mutable_attr())["dtype"].set_type(value.dtype());
  value.AsProtoTensorContent((*definition.mutable_attr())["value"].mutable_tensor());
  auto node = graph.AddNode(std::move(definition));
  Ok(node.status());
  return *node;
}

template <typename T>
void AnswerTensor(const tf::Tensor& tensor) {
  AnswerArray(tensor.flat<T>().data(), tensor.NumElements());
}

// A CPU device, and the runtime that creates its kernels and calls its functions.
struct Cpu {
  explicit Cpu(const tf::FunctionDefLibrary& library = {})
      : devices(tf::DeviceFactory::NewDevice("CPU", {}, "/job:localhost/replica:0/task:0")),
        definitions(tf::OpRegistry::Global(), library),
        process(&devices, tf::Env::Default(), nullptr, TF_GRAPH_DEF_VERSION, &definitions, {}) {}

  tf::DynamicDeviceMgr devices;
  tf::FunctionLibraryDefinition definitions;
  tf::ProcessFunctionLibraryRuntime process;
  tf::Device* device = devices.ListDevices()[0];
  tf::FunctionLibraryRuntime* functions = process.GetFLR(device->name());
};

}  // namespace versus
