// The families that upstream runs on a bare executor, where every node runs and none is optimised.

#include "tensorflow/core/common_runtime/executor.h"

#include <algorithm>
#include <map>
#include <random>

#include "graphs.h"
#include "tensorflow/core/common_runtime/executor_factory.h"
#include "tensorflow/core/common_runtime/step_stats_collector.h"
#include "tensorflow/core/graph/algorithm.h"
#include "tensorflow/core/lib/random/simple_philox.h"
#include "tensorflow/core/platform/cpu_info.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/util/work_sharder.h"

namespace {

using namespace tensorflow;
using namespace versus;

// Counts the nodes of a run and keeps their outputs, so that the check runs the timed graph itself.
struct Recorder : StepStatsCollectorInterface {
  struct Firing : NodeExecStatsInterface {
    explicit Firing(std::vector<Tensor>* outputs) : outputs(outputs) {}
    void SetOutput(int slot, const Tensor* tensor) override {
      outputs->resize(std::max<size_t>(outputs->size(), slot + 1));
      (*outputs)[slot] = *tensor;
    }
    void Done(const std::string&) override { delete this; }
    bool TrackAllocations() const override { return false; }
    void RecordExecutorStarted() override {}
    void RecordComputeStarted() override {}
    void RecordComputeEnded() override {}
    void RecordExecutorEnded() override {}
    void SetMemory(OpKernelContext*) override {}
    void SetScheduled(int64_t) override {}
    std::vector<Tensor>* outputs;
  };

  NodeExecStatsInterface* CreateNodeExecStats(const NodeDef* node) override {
    fired += node->name() != "_SOURCE" && node->name() != "_SINK";
    return new Firing(&outputs[node->name()]);
  }
  std::string ReportAllocsOnResourceExhausted(absl::string_view) override { return ""; }

  int64_t fired = 0;
  std::unordered_map<std::string, std::vector<Tensor>> outputs;
};

class BareExecutors {
 public:
  explicit BareExecutors(Graph& graph) : cpu_(graph.flib_def().ToProto()) {
    FixupSourceAndSinkEdges(&graph);
    LocalExecutorParams params;
    params.device = cpu_.device;
    params.function_library = cpu_.functions;
    params.create_kernel = [this](const auto& properties, OpKernel** kernel) {
      return CreateNonCachedKernel(cpu_.device, cpu_.functions, properties, TF_GRAPH_DEF_VERSION,
                                   kernel);
    };
    params.delete_kernel = DeleteNonCachedKernel;
    Ok(NewExecutor("", params, graph, &default_));
    // This one refuses a graph with Switch nodes, and then stays null.
    NewExecutor("SINGLE_THREADED_EXECUTOR", params, graph, &single_threaded_).IgnoreError();
    pooled_.rendezvous = inline_.rendezvous = rendezvous;
    pooled_.runner = [this](auto closure) { pool_.Schedule(std::move(closure)); };
    inline_.runner = [](auto closure) { closure(); };
    inline_.run_all_kernels_inline = true;
  }

  // `around` gets a function that runs the graph once. Upstream uses the first setting.
  template <typename Around>
  Settings AllSettings(Around around) {
    auto loop = [around](Executor* executor, const Executor::Args* args) {
      return Repeat([=] { around([=] { Ok(executor->Run(*args)); }); });
    };
    Settings settings{{"pool", loop(default_.get(), &pooled_)},
                      {"no inter-op pool", loop(default_.get(), &inline_)}};
    if (single_threaded_) {
      settings.emplace_back("single-threaded executor", loop(single_threaded_.get(), &inline_));
    }
    return settings;
  }

  Settings AllSettings() {
    return AllSettings([](auto run) { run(); });
  }

  Recorder Record() {
    Recorder recorder;
    Executor::Args args = inline_;
    args.stats_collector = &recorder;
    Ok(default_->Run(args));
    return recorder;
  }

  Rendezvous* const rendezvous = NewLocalRendezvous();

 private:
  Cpu cpu_;
  std::unique_ptr<Executor> default_, single_threaded_;
  Executor::Args pooled_, inline_;
  thread::ThreadPool pool_{Env::Default(), "inter_op", port::NumSchedulableCPUs()};
};

FAMILY(BM_executor) {
  const int64_t width = args[0], depth = args[1];
  Graph graph(OpRegistry::Global());
  random::PhiloxRandom philox(1729, 17);
  random::SimplePhilox numbers(&philox);
  std::mt19937 shuffler(0);
  auto draw = [&](int64_t limit) -> int64_t { return 1 + numbers.Rand32() % limit; };
  int64_t edges = 0;
  auto no_op = [&](const std::vector<Node*>& after) {
    edges += after.size();
    return Add(graph, NewNode(graph, "NoOp").ControlInputs(after));
  };
  std::vector<Node*> ready;
  std::generate_n(std::back_inserter(ready), draw(width), [&] { return no_op({}); });
  for (int64_t level = 0; level < depth; ++level) {
    std::shuffle(ready.begin(), ready.end(), shuffler);
    const auto joined = ready.end() - draw(ready.size());
    Node* join = no_op({joined, ready.end()});
    ready.erase(joined, ready.end());
    std::generate_n(std::back_inserter(ready), draw(width), [&] { return no_op({join}); });
  }
  // The process ends with the case, and destroying half a million kernels takes seconds.
  auto* executors = new BareExecutors(graph);
  Serve(executors->AllSettings());
  Answer(executors->Record().fired);
  Answer(edges);
}

FAMILY(BM_const_identity) {
  Graph graph(OpRegistry::Global());
  std::vector<Node*> identities;
  for (int32_t value = 0; value < args[0]; ++value) {
    Node* constant = Constant(graph, Tensor(value));
    for (int64_t copy = 0; copy < args[1]; ++copy) {
      identities.push_back(Add(graph, NewNode(graph, "Identity").Input(constant)));
    }
  }
  BareExecutors executors(graph);
  Serve(executors.AllSettings());
  const Recorder run = executors.Record();
  std::vector<int32_t> values;
  for (Node* node : identities) values.push_back(run.outputs.at(node->name())[0].scalar<int>()());
  AnswerArray(values.data(), values.size());
}

FAMILY(BM_FeedInputFetchOutput) {
  const std::string alice = "/job:j/replica:0/task:0/cpu:0";
  const std::string bob = "/job:j/replica:0/task:0/device:GPU:0";
  Graph graph(OpRegistry::Global());
  std::map<std::string, std::string> keys;
  auto transfer = [&](NodeBuilder node, const char* name, const auto& from, const auto& to) {
    keys[name] = Rendezvous::CreateKey(from, 1, to, name, {0, 0});
    node.Attr("tensor_name", name).Attr("send_device", from).Attr("recv_device", to);
    return Add(graph, node.Attr("send_device_incarnation", 1));
  };
  Node* x = transfer(NewNode(graph, "_Recv").Attr("tensor_type", DT_FLOAT), "x", alice, bob);
  Node* y = transfer(NewNode(graph, "_Recv").Attr("tensor_type", DT_FLOAT), "y", alice, bob);
  Node* sum = Add(graph, NewNode(graph, "Add").Input(x).Input(y));
  transfer(NewNode(graph, "_Send").Input(sum), "z", bob, alice);

  BareExecutors executors(graph);
  const std::string fed[] = {keys["x"], keys["y"]}, fetched = keys["z"];
  Tensor value(3.14f), total;
  Serve(executors.AllSettings([&](auto run) {
    for (const std::string& text : fed) {
      Rendezvous::ParsedKey key;
      Ok(Rendezvous::ParseKey(text, &key));
      Ok(executors.rendezvous->Send(key, {}, value, false));
    }
    run();
    Rendezvous::ParsedKey key;
    bool is_dead;
    Ok(Rendezvous::ParseKey(fetched, &key));
    Ok(executors.rendezvous->Recv(key, {}, &total, &is_dead));
  }));
  AnswerTensor<float>(total);
}

// Loops

FunctionDefLibrary LoopFunctions(int32_t limit, int64_t width) {
  using Helper = FunctionDefHelper;
  std::vector<std::string> inputs, results;
  std::vector<Helper::Node> body{Helper::Const("one", 1),
                                 {{"y0"}, "Add", {"x0", "one"}, {{"T", DT_INT32}}}};
  for (int64_t index = 0; index < width; ++index) {
    const std::string x = absl::StrCat("x", index), y = absl::StrCat("y", index);
    inputs.push_back(x + ": int32");
    results.push_back(y + ": int32");
    if (index) body.push_back({{y}, "Identity", {x}, {{"T", DT_INT32}}});
  }
  FunctionDefLibrary library;
  *library.add_function() = Helper::Define("Step", inputs, results, {}, body);
  *library.add_function() = Helper::Define(
      "Continues", inputs, {"more: bool"}, {},
      {Helper::Const("limit", limit), {{"more"}, "LessEqual", {"x0", "limit"}, {{"T", DT_INT32}}}});
  return library;
}

void RaceLoop(Graph& graph, Node* loop) {
  Add(graph, NewNode(graph, "Identity").Input(loop));
  BareExecutors executors(graph);
  Serve(executors.AllSettings());
  const Recorder run = executors.Record();
  for (const Tensor& variable : run.outputs.at(loop->name())) AnswerTensor<int32_t>(variable);
}

FAMILY(BM_FunctionalWhileLoop) {
  Graph graph(OpRegistry::Global());
  Ok(graph.AddFunctionLibrary(LoopFunctions(args[0], args[1])));
  NameAttrList condition, body;
  condition.set_name("Continues");
  body.set_name("Step");
  const std::vector<NodeBuilder::NodeOut> starts(args[1], Constant(graph, Tensor(0)));
  NodeBuilder loop = NewNode(graph, "While").Input(starts);
  RaceLoop(graph, Add(graph, loop.Attr("cond", condition).Attr("body", body)));
}

// This is the graph that our lowering makes. Upstream's pass also leaves an Identity for each
// argument and result of the two functions, which only slows TensorFlow.
FAMILY(BM_LoweredWhileLoop) {
  Graph graph(OpRegistry::Global());
  auto apply = [&](const char* op, std::initializer_list<NodeBuilder::NodeOut> inputs) {
    NodeBuilder node = NewNode(graph, op);
    for (const auto& input : inputs) node.Input(input);
    return Add(graph, node);
  };
  auto constant_after = [&](Node* pivot, int32_t value) {
    Node* constant = Constant(graph, Tensor(value));
    graph.AddControlEdge(pivot, constant);
    return constant;
  };
  Node* start = Constant(graph, Tensor(0));
  std::vector<Node*> merges;
  for (int64_t index = 0; index < args[1]; ++index) {
    NodeBuilder enter = NewNode(graph, "Enter").Input(start).Attr("frame_name", "loop");
    // The second input stands in for the back edge.
    const std::vector<NodeBuilder::NodeOut> inputs(
        2, Add(graph, enter.Attr("parallel_iterations", 100)));
    merges.push_back(Add(graph, NewNode(graph, "Merge").Input(inputs)));
  }
  Node* more =
      apply("LoopCond", {apply("LessEqual", {merges[0], constant_after(merges[0], args[0])})});
  std::vector<NodeBuilder::NodeOut> exits;
  for (Node* merge : merges) {
    Node* branch = apply("Switch", {merge, more});
    exits.push_back(apply("Exit", {{branch, 0}}));
    Node* next = apply("Identity", {{branch, 1}});
    if (merge == merges[0]) next = apply("Add", {next, constant_after(next, 1)});
    Ok(graph.UpdateEdge(apply("NextIteration", {next}), 0, merge, 1));
  }
  RaceLoop(graph, Add(graph, NewNode(graph, "IdentityN").Input(exits)));
}

// Split

// As the port does, fingerprints the pieces joined again in groups of about 1 MiB.
void AnswerPieces(const std::vector<Tensor>& pieces, int axis) {
  const int64_t count = pieces.size(), rows = axis ? pieces[0].dim_size(0) : 1;
  const int64_t row_bytes = pieces[0].TotalBytes() / rows;
  const int64_t group = std::max<int64_t>(1, (1 << 20) / pieces[0].TotalBytes());
  std::string joined;
  for (int64_t first = 0; first < count; first += group) {
    joined.clear();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t piece = first; piece < std::min(count, first + group); ++piece) {
        joined.append(static_cast<const char*>(pieces[piece].data()) + row * row_bytes, row_bytes);
      }
    }
    Answer(Fingerprint(joined.data(), joined.size()));
  }
}

void Split(int32_t axis, int64_t count, TensorShape shape) {
  shape.set_dim(axis, shape.dim_size(axis) * count);
  Graph graph(OpRegistry::Global());
  Node* input = [&] {
    Tensor values(DT_FLOAT, shape);
    FillWithPattern(values.data(), values.TotalBytes());
    return Constant(graph, values);
  }();
  Node* along = Constant(graph, Tensor(axis));
  Add(graph, NodeBuilder("split", "Split").Input(along).Input(input).Attr("num_split", count));

  BareExecutors executors(graph);
  Settings settings = executors.AllSettings();
  const auto [name, loop] = settings.back();
  settings.emplace_back(name + ", no intra-op pool", [loop = loop](int64_t iterations) {
    ScopedPerThreadMaxParallelism one_thread(1);
    loop(iterations);
  });
  Serve(settings);
  AnswerPieces(executors.Record().outputs.at("split"), axis);
}

FAMILY(BM_Split_1d) { Split(0, args[0], {args[1]}); }
FAMILY(BM_Split_2d) { Split(args[0], args[1], {args[2], args[3]}); }

}  // namespace
