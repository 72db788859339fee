// The families on sessions and on single kernels, and graph ops at real sizes.

#include "graphs.h"
#include "tensorflow/cc/framework/scope.h"
#include "tensorflow/cc/ops/const_op.h"
#include "tensorflow/cc/ops/math_ops.h"
#include "tensorflow/core/common_runtime/eager/kernel_and_device.h"
#include "tensorflow/core/public/session.h"

namespace {

using namespace tensorflow;
using namespace versus;

using NamedOptions = std::vector<std::pair<std::string, SessionOptions>>;

// Graph optimisation stays on, as upstream leaves it. The first session sizes the shared pools.
NamedOptions ExecutorOptions() {
  SessionOptions pool, no_pool;
  no_pool.config.set_inter_op_parallelism_threads(-1);
  SessionOptions single_threaded = no_pool;
  single_threaded.config.mutable_experimental()->set_executor_type("SINGLE_THREADED_EXECUTOR");
  return {
      {"pool", pool}, {"no inter-op pool", no_pool}, {"single-threaded executor", single_threaded}};
}

// A graph, and what each run feeds and fetches.
struct Step {
  Node* Feed(const Tensor& value) {
    Node* node = Add(graph, NewNode(graph, "Placeholder")
                                .Attr("dtype", value.dtype())
                                .Attr("shape", value.shape())
                                .Device("/cpu:0"));
    feeds.emplace_back(node->name() + ":0", value);
    return node;
  }
  Node* Apply(const char* op, std::initializer_list<Node*> inputs) {
    NodeBuilder builder = NewNode(graph, op).Device("/cpu:0");
    for (Node* input : inputs) builder.Input(input);
    return Add(graph, builder);
  }
  void Fetch(Node* node) { fetches.push_back(node->name() + ":0"); }
  // What has been fed and fetched so far becomes the other request, and a new one begins.
  void NextRequest() {
    feeds.swap(other_feeds);
    fetches.swap(other_fetches);
  }

  Graph graph{OpRegistry::Global()};
  std::vector<std::pair<std::string, Tensor>> feeds, other_feeds;
  std::vector<std::string> fetches, other_fetches;
};

using Runner = std::function<void(std::vector<Tensor>*)>;

Runner ByName(Session* session, const Step& step) {
  return [session, &step](auto* outputs) {
    Ok(session->Run(step.feeds, step.fetches, {}, outputs));
  };
}

// Two requests in turn, as the ports of `Session.run` make them.
Runner InTurn(Session* session, const Step& step) {
  return [session, &step, other = true](auto* outputs) mutable {
    other = !other;
    Ok(session->Run(other ? step.other_feeds : step.feeds,
                    other ? step.other_fetches : step.fetches, {}, outputs));
  };
}

Runner ByHandle(Session* session, const Step& step) {
  CallableOptions options;
  std::vector<Tensor> values;
  for (const auto& [name, value] : step.feeds) {
    options.add_feed(name);
    values.push_back(value);
  }
  for (const std::string& name : step.fetches) options.add_fetch(name);
  Session::CallableHandle handle;
  Ok(session->MakeCallable(options, &handle));
  return [=](auto* outputs) { Ok(session->RunCallable(handle, values, outputs, nullptr)); };
}

// Races a session of each setting, and answers with the outputs, on which they all must agree.
template <typename T = float>
void RaceSessions(const Step& step, Runner (*bind)(Session*, const Step&)) {
  GraphDef definition;
  step.graph.ToGraphDef(&definition);
  Settings settings;
  std::vector<Tensor> first;
  for (const auto& [name, options] : ExecutorOptions()) {
    Session* session;  // lives until the process ends, with the case
    Ok(NewSession(options, &session));
    Ok(session->Create(definition));
    const Runner run = bind(session, step);
    std::vector<Tensor> outputs;
    run(&outputs);
    if (first.empty()) first = outputs;
    for (size_t index = 0; index < first.size(); ++index) {
      Require(first[index].tensor_data() == outputs[index].tensor_data(), "the settings disagree");
    }
    settings.emplace_back(name, Repeat([run] {
                            std::vector<Tensor> outputs;
                            run(&outputs);
                          }));
  }
  Serve(settings);
  for (const Tensor& output : first) AnswerTensor<T>(output);
}

void FeedFetch(int64_t count, Runner (*bind)(Session*, const Step&)) {
  Step step;
  const Tensor value(37.0f);
  for (int request = 0; request < (bind == InTurn ? 2 : 1); ++request) {
    step.NextRequest();
    for (int64_t pair = 0; pair < count; ++pair) {
      step.Fetch(step.Apply("Identity", {step.Feed(value)}));
    }
  }
  RaceSessions(step, bind);
}

FAMILY(BM_FeedFetch) { FeedFetch(args[0], InTurn); }
// Upstream's three callable families differ only in their setting, and each meets the fastest.
FAMILY(BM_FeedFetchCallable) { FeedFetch(args[0], ByHandle); }
FAMILY(BM_FeedFetchCallableSingleThread) { FeedFetch(args[0], ByHandle); }
FAMILY(BM_FeedFetchCallableSingleThreadExecutor) { FeedFetch(args[0], ByHandle); }

template <typename T>
Tensor SmallMatrix() {
  return Input::Initializer({{T{1}, T{2}}, {T{3}, T{4}}}).tensor;
}

FAMILY(BM_CreateGraph) {
  auto build = [] {
    Scope scope = Scope::NewRootScope();
    const Output matrix = ops::Const(scope, {{1.0, 2.0}, {3.0, 4.0}});
    ops::MatMul product(scope, matrix, matrix);
    Ok(scope.status());
    return scope;
  };
  Serve(Repeat(build));
  const Scope scope = build();
  for (Node* node : scope.graph()->op_nodes()) AnswerText(node->type_string());
}

// The wheel does not export ClientSession, so the next two call the Session that it wraps.
void Square(Step& step) {
  Node* matrix = Constant(step.graph, SmallMatrix<double>());
  step.Fetch(step.Apply("MatMul", {matrix, matrix}));
}

FAMILY(BM_RunGraph) {
  Step step;
  Square(step);
  step.NextRequest();
  Square(step);
  RaceSessions<double>(step, InTurn);
}

// As upstream, the session never sees the graph: ClientSession hands it over on the first run.
FAMILY(BM_CreateAndDestroySession) {
  auto create = [](const SessionOptions& options) {
    Session* session;
    Ok(NewSession(options, &session));
    return std::unique_ptr<Session>(session);
  };
  Settings settings;
  for (const auto& [name, options] : ExecutorOptions()) {
    settings.emplace_back(name, Repeat([create, options = options] { create(options); }));
  }
  Serve(settings);
  Step step;
  Square(step);
  GraphDef definition;
  step.graph.ToGraphDef(&definition);
  const auto session = create({});
  Ok(session->Create(definition));
  std::vector<Tensor> outputs;
  ByName(session.get(), step)(&outputs);
  AnswerTensor<double>(outputs[0]);
}

// Single kernels

NodeDef Define(const char* name, const char* op, int inputs) {
  NodeDef node;
  node.set_name(name);
  node.set_op(op);
  for (int index = 0; index < inputs; ++index) node.add_input(absl::StrCat("input:", index));
  AddNodeAttr("T", DT_FLOAT, &node);
  return node;
}

NodeDef DefineMatMul(const char* name, bool transposed) {
  NodeDef node = Define(name, "MatMul", 2);
  for (const char* attr : {"transpose_a", "transpose_b"}) AddNodeAttr(attr, transposed, &node);
  for (const char* attr : {"grad_a", "grad_b"}) AddNodeAttr(attr, false, &node);
  return node;
}

struct EagerMatMul {
  void Init() { Ok(kernel->Init(false, node, nullptr, std::nullopt)); }
  void Run() {
    Ok(kernel->Run(nullptr, inputs, &outputs, nullptr, std::nullopt, std::nullopt, nullptr));
  }
  void Report() { AnswerTensor<float>(std::get<Tensor>(outputs.at(0))); }

  Cpu cpu;
  const NodeDef node = DefineMatMul("MatMul", false);
  core::RefCountPtr<KernelAndDeviceOp> kernel{
      new KernelAndDeviceOp(nullptr, false, cpu.functions, nullptr, nullptr, cpu.device)};
  Tensor matrix = SmallMatrix<float>();
  const EagerKernelArgs inputs{{TensorValue(&matrix), TensorValue(&matrix)}};
  std::vector<EagerKernelRet> outputs;
};

FAMILY(BM_KernelAndDeviceInit) {
  EagerMatMul matmul;
  Serve(Repeat([&] { matmul.Init(); }));
  matmul.Run();
  matmul.Report();
}

FAMILY(BM_KernelAndDeviceRun) {
  EagerMatMul matmul;
  matmul.Init();
  Serve(Repeat([&] { matmul.Run(); }));
  matmul.Report();
}

std::unique_ptr<OpKernel> KernelOf(const Cpu& cpu, const NodeDef& node) {
  absl::Status status;
  auto kernel =
      CreateOpKernel(DEVICE_CPU, cpu.device, cpu_allocator(), node, TF_GRAPH_DEF_VERSION, &status);
  Ok(status);
  return kernel;
}

void InputRange(const NodeDef& node, absl::string_view name) {
  const Cpu cpu;
  const auto kernel = KernelOf(cpu, node);
  int start, stop;
  Serve(Repeat([&] { Ok(kernel->InputRange(name, &start, &stop)); }));
  Answer(start);
  Answer(stop);
}

FAMILY(BM_ConcatInputRange) {
  NodeDef node = Define("concat", "ConcatV2", 5);
  AddNodeAttr("N", 4, &node);
  AddNodeAttr("Tidx", DT_INT32, &node);
  InputRange(node, "values");
}

FAMILY(BM_SelectInputRange) { InputRange(Define("select", "Select", 3), "condition"); }

FAMILY(BM_TraceString) {
  const bool verbose = args[0];
  const Cpu cpu;
  const auto kernel = KernelOf(cpu, DefineMatMul("gradient_tape/model_1/dense_1/MatMul_1", true));
  Tensor left(DT_FLOAT, {99000, 256}), right(DT_FLOAT, {256, 256});
  const TensorValue inputs[] = {TensorValue(&left), TensorValue(&right)};
  OpKernelContext::Params params;
  params.device = cpu.device;
  params.op_kernel = kernel.get();
  params.inputs = inputs;
  const OpKernelContext context(&params);
  Serve(Repeat([&] { Keep(kernel->TraceString(context, verbose)); }));
  // TensorFlow also names its own source file in an item, which ours has no use for.
  std::string trace = kernel->TraceString(context, verbose);
  if (const size_t start = trace.find("_src="); start != std::string::npos) {
    const size_t end = trace.find_first_of(",#", start);
    trace[end] == ',' ? trace.erase(start, end + 1 - start) : trace.erase(start - 1, end + 1 - start);
  }
  AnswerText(trace);
}

// Graph ops at real sizes. `cases.py` builds the same graphs.

// Small whole numbers, whose sums are exact in any order.
Tensor Operand(const TensorShape& shape, int64_t seed) {
  Tensor tensor(DT_FLOAT, shape);
  auto values = tensor.flat<float>();
  for (int64_t index = 0; index < values.size(); ++index) values(index) = (index + seed) % 11;
  return tensor;
}

FAMILY(Broadcast) {
  Step step;
  Node* matrix = step.Feed(Operand({args[0], args[1]}, 0));
  step.Fetch(step.Apply("AddV2", {matrix, step.Feed(Operand({args[2], args[3]}, 1))}));
  RaceSessions(step, ByHandle);
}

FAMILY(Chain) {
  Step step;
  Node* value = step.Feed(Operand({args[0]}, 0));
  Node* other = step.Feed(Operand({args[0]}, 1));
  for (int repeat = 0; repeat < 4; ++repeat) {
    value = step.Apply("Relu", {step.Apply("AddV2", {step.Apply("Mul", {value, other}), other})});
  }
  step.Fetch(value);
  RaceSessions(step, ByHandle);
}

FAMILY(MatMuls) {
  Step step;
  const TensorShape shape({args[1], args[1]});
  Node* right = step.Feed(Operand(shape, 1));
  for (int64_t index = 0; index < args[0]; ++index) {
    step.Fetch(step.Apply("MatMul", {step.Feed(Operand(shape, index)), right}));
  }
  RaceSessions(step, ByHandle);
}

}  // namespace
