// The families that need only libtensorflow_framework: allocation, shapes, tensors, protos,
// bfloat16 and the rendezvous.

#include <algorithm>

#include "serve.h"
#include "tensorflow/core/framework/allocator.h"
#include "tensorflow/core/framework/bfloat16.h"
#include "tensorflow/core/framework/cancellation.h"
#include "tensorflow/core/framework/rendezvous.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/framework/tensor_shape.h"
#include "tensorflow/core/framework/tensor_util.h"
#include "tensorflow/core/platform/env.h"
#include "tensorflow/core/platform/threadpool.h"

namespace {

using namespace tensorflow;
using namespace versus;

FAMILY(BM_Allocation) {
  Allocator* allocator = cpu_allocator();
  if (args[0]) EnableCPUAllocatorStats();
  int64_t total = 0;
  Serve([allocator, &total](int64_t iterations) {
    static constexpr int64_t kSizes[] = {256, 4096, 16384, 524288, 512, 1048576};
    total += iterations;
    for (int position = 0; iterations--; position = position == 5 ? 0 : position + 1) {
      void* block = allocator->AllocateRaw(1, kSizes[position]);
      Require(block, "an allocation failed");
      allocator->DeallocateRaw(block);
    }
  });
  if (args[0]) Require(allocator->GetStats()->num_allocs == total, "an allocation was not counted");
}

// Shapes

const std::vector<int64_t> kDims[] = {
    {100}, {100, 1000}, {100, 1000000}, {100, 256, 192, 3}, {1, 2, int64_t{1} << 34, 1, 1, 1}};

FAMILY(BM_TensorShape_Init) {
  const auto& dims = kDims[args[0]];
  Serve(Repeat([&dims] { Keep(TensorShape(dims).num_elements()); }));
  Answer(TensorShape(dims).num_elements());
}

FAMILY(BM_TensorShape_Assign) {
  const TensorShape shape(kDims[args[0]]);
  Serve([&shape](int64_t iterations) {
    const TensorShape& original = shape;
    while (iterations--) Keep(TensorShape(original));
  });
  for (int64_t size : TensorShape(shape).dim_sizes()) Answer(size);
}

// Tensors

template <typename Make>
void Create(Make make) {
  Serve(Repeat([make] { Keep(make()); }));
  const Tensor tensor = make();
  Answer(tensor.TotalBytes());
  Answer(reinterpret_cast<uintptr_t>(tensor.data()) % 64);
}

FAMILY(BM_CreateAndDestroy) {
  Create([shape = TensorShape({10, 20})] { return Tensor(DT_FLOAT, shape); });
}

FAMILY(BM_CreateAndDestroyWithBuf) {
  Create([shape = TensorShape({10, 20}), allocator = cpu_allocator()] {
    return Tensor(allocator, DT_FLOAT, shape);
  });
}

FAMILY(BM_Assign) {
  Tensor first(DT_FLOAT, {10, 20}), second(DT_FLOAT, {10, 20});
  Serve([&](int64_t iterations) {
    Tensor &one = first, &other = second;
    for (int64_t pairs = iterations / 2; pairs--;) {
      Keep(other = one);
      Keep(one = other);
    }
    if (iterations % 2) Keep(other = one);
  });
  Require(first.SharesBufferWith(second), "the buffer is not shared");
}

FAMILY(BM_CreateAndCopyCtrWithBuf) {
  const TensorShape shape({10, 20});
  Allocator* allocator = cpu_allocator();
  Serve(Repeat([&shape, allocator] {
    const Tensor tensor(allocator, DT_FLOAT, shape);
    Keep(Tensor(tensor));
  }));
  const Tensor tensor(allocator, DT_FLOAT, shape), copy(tensor);
  Answer(copy.RefCount());
  Answer(copy.SharesBufferWith(tensor));
}

FAMILY(BM_CreateAndMoveCtrWithBuf) {
  const TensorShape shape({10, 20});
  Allocator* allocator = cpu_allocator();
  Serve(Repeat([&shape, allocator] {
    Tensor source(allocator, DT_FLOAT, shape);
    Keep(Tensor(std::move(source)));
  }));
  Tensor source(allocator, DT_FLOAT, shape), target(std::move(source));
  Answer(target.TotalBytes());
  Answer(source.data() != nullptr);
}

FAMILY(BM_CreateAndDestroyHostScalarNonOptimized) {
  auto make = [shape = TensorShape({}), allocator = cpu_allocator()] {
    Tensor tensor(allocator, DT_FLOAT, shape);
    tensor.scalar<float>()() = 37;
    return tensor;
  };
  Serve(Repeat([make] { Keep(make()); }));
  Answer(make().scalar<float>()());
}

FAMILY(BM_CreateAndDestroyHostScalarOptimized) {
  Serve(Repeat([] { Keep(Tensor(37.0)); }));
  Answer(Tensor(37.0).scalar<double>()());
}

// Protos

enum class Form { kField, kCompressed, kCompressedZero, kContent };

TensorProto Encode(Form form, const TensorShape& shape) {
  const int64_t count = shape.num_elements();
  Tensor tensor(DT_FLOAT, shape);
  float* values = tensor.flat<float>().data();
  std::fill_n(values, count, form == Form::kCompressedZero ? 0 : 42);
  if (form == Form::kCompressedZero) values[0] = 1;
  TensorProto message;
  form == Form::kContent ? tensor.AsProtoTensorContent(&message) : tensor.AsProtoField(&message);
  if (form == Form::kCompressed || form == Form::kCompressedZero) {
    tensor::CompressTensorProtoInPlace(&message);
  }
  return message;
}

// glibc's aligned blocks wander over the heap, and so out of the cache, where our pool returns the
// same one. Large tensors may therefore skip allocation, which is a negligible part of their time.
class OneBuffer : public Allocator {
 public:
  static constexpr int64_t kFewestElements = 32768;
  explicit OneBuffer(int64_t count) : buffer_(DT_FLOAT, {count}) {}
  std::string Name() override { return "one buffer"; }
  void* AllocateRaw(size_t, size_t) override { return buffer_.data(); }
  void DeallocateRaw(void*) override {}

 private:
  Tensor buffer_;
};

// Decodes what `get_message` returns, which is all that differs between upstream and parsing too.
template <typename GetMessage>
void Decode(int64_t count, GetMessage get_message) {
  Settings settings{{"", Repeat([get_message] {
                       Tensor tensor;
                       Require(tensor.FromProto(get_message()), "decoding failed");
                     })}};
  OneBuffer buffer(count);
  if (count >= OneBuffer::kFewestElements) {
    settings.emplace_back("reused buffer", Repeat([get_message, &buffer] {
                            Tensor tensor;
                            Require(tensor.FromProto(&buffer, get_message()), "decoding failed");
                          }));
  }
  Serve(settings);
  Tensor tensor;
  Require(tensor.FromProto(get_message()), "decoding failed");
  AnswerArray(static_cast<const uint8_t*>(tensor.data()), tensor.TotalBytes());
}

void DecodeParsed(Form form, int64_t count) {
  const TensorProto message = Encode(form, {count});
  Decode(count, [&message]() -> const TensorProto& { return message; });
}

FAMILY(BM_FromProto) { DecodeParsed(Form::kField, args[0]); }
FAMILY(BM_FromProtoCompressed) { DecodeParsed(Form::kCompressed, args[0]); }
FAMILY(BM_FromProtoCompressedZero) { DecodeParsed(Form::kCompressedZero, args[0]); }

// The rows for calls from Python decode two shapes in turn, and so do their peers.

FAMILY(DecodeInTurn) {
  const TensorProto messages[] = {Encode(Form::kField, {args[0]}), Encode(Form::kField, {1, args[0]})};
  int turn = 0;
  Decode(args[0], [&]() -> const TensorProto& { return messages[turn ^= 1]; });
}

// The message is reused, so that parsing allocates nothing after the first time.
void ParseAndDecode(Form form, int64_t count) {
  const std::string wires[] = {Encode(form, {count}).SerializeAsString(),
                               Encode(form, {1, count}).SerializeAsString()};
  TensorProto message;
  int turn = 0;
  Decode(count, [&]() -> const TensorProto& {
    Require(message.ParseFromString(wires[turn ^= 1]), "parsing failed");
    return message;
  });
}

FAMILY(ParseField) { ParseAndDecode(Form::kField, args[0]); }
FAMILY(ParseCompressed) { ParseAndDecode(Form::kCompressed, args[0]); }
FAMILY(ParseContent) { ParseAndDecode(Form::kContent, args[0]); }

// bfloat16

constexpr int64_t kConverted = 1 << 25;

template <typename From, typename To>
struct Conversion {
  Tensor source{DataTypeToEnum<From>::value, {kConverted}};
  Tensor target{DataTypeToEnum<To>::value, {kConverted}};
  From* from = source.flat<From>().data();
  To* to = target.flat<To>().data();

  explicit Conversion(void (*convert)(const From*, To*, int64_t)) {
    FillWithPattern(from, source.TotalBytes());
    Serve(Repeat([=] { convert(from, to, kConverted); }));
  }
  void Report() const { Answer(Fingerprint(to, target.TotalBytes())); }
};

FAMILY(BM_FloatToBFloat16) { Conversion<float, bfloat16>(FloatToBFloat16).Report(); }
FAMILY(BM_BFloat16ToFloat) { Conversion<bfloat16, float>(BFloat16ToFloat).Report(); }

FAMILY(BM_RoundFloatToBFloat16) {
  const Conversion<float, bfloat16> rounded(RoundFloatToBFloat16);
  // TensorFlow leaves the sign of a NaN unspecified, where ours keeps the input's.
  auto* bits = reinterpret_cast<uint16_t*>(rounded.to);
  for (int64_t index = 0; index < kConverted; ++index) {
    const float input = rounded.from[index];
    if (std::isnan(input)) bits[index] = (bits[index] & 0x7FFF) | std::signbit(input) << 15;
  }
  rounded.Report();
}

// The rendezvous

Rendezvous::ParsedKey KeyOf(const char* name) {
  const char* device = "/job:mnist/replica:1/task:2/device:CPU:0";
  Rendezvous::ParsedKey key;
  Ok(Rendezvous::ParseKey(Rendezvous::CreateKey(device, 1, device, name, {0, 0}), &key));
  return key;
}

const tstring& TextOf(const Tensor& tensor) { return tensor.scalar<tstring>()(); }

FAMILY(BM_SendRecv) {
  Rendezvous* rendezvous = NewLocalRendezvous();
  const auto key = KeyOf("foo");
  const Rendezvous::Args plain;
  Tensor sent(tstring("val")), received;
  bool is_dead = false;
  Serve(Repeat([&] {
    Ok(rendezvous->Send(key, plain, sent, is_dead));
    Ok(rendezvous->Recv(key, plain, &received, &is_dead));
  }));
  AnswerArray(TextOf(received).data(), TextOf(received).size());
}

FAMILY(BM_RecvSend) {
  Rendezvous* rendezvous = NewLocalRendezvous();
  const auto key = KeyOf("foo");
  const Rendezvous::Args plain;
  Tensor sent(tstring("val")), received;
  Serve(Repeat([&] {
    bool arrived = false;
    rendezvous->RecvAsync(key, plain, [&](auto&, auto&, auto&, const Tensor& value, bool) {
      received = value;
      arrived = true;
    });
    Ok(rendezvous->Send(key, plain, sent, false));
    Require(arrived, "the callback did not run before the send returned");
  }));
  Require(TextOf(received) == "val", "val did not arrive");
}

FAMILY(BM_PingPong) {
  const int64_t rounds = args[0];
  const auto foo = KeyOf("foo"), bar = KeyOf("bar");
  CancellationManager cancellation;
  thread::ThreadPool pool(Env::Default(), "worker", 1);
  Serve(Repeat([&] {
    Rendezvous* rendezvous = NewLocalRendezvous();
    rendezvous->Ref();  // the worker may still be in its last send when the caller is done
    pool.Schedule([&, rendezvous] {
      Tensor sent(tstring("bar")), received;
      bool is_dead = false;
      for (int64_t round = 0; round < rounds; ++round) {
        Ok(rendezvous->Recv(foo, {}, &received, &is_dead));
        Ok(rendezvous->Send(bar, {}, sent, is_dead));
      }
      Require(TextOf(received) == "foo", "the worker did not get foo");
      rendezvous->Unref();
    });
    Tensor sent(tstring("foo")), received;
    bool is_dead = false;
    Rendezvous::Args cancellable;
    cancellable.cancellation_manager = &cancellation;
    for (int64_t round = 0; round < rounds; ++round) {
      Ok(rendezvous->Send(foo, cancellable, sent, is_dead));
      Ok(rendezvous->Recv(bar, cancellable, &received, &is_dead));
    }
    Require(TextOf(received) == "bar", "the caller did not get bar");
    rendezvous->Unref();
  }));
}

}  // namespace
