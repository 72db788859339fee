// TensorFlow's allocator, shapes, tensors and FromProto. Each loop gives what it last saw.

#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

#include "tensorflow/core/framework/allocator.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/framework/tensor_shape.h"

using tensorflow::Allocator;
using tensorflow::cpu_allocator;
using tensorflow::DT_FLOAT;
using tensorflow::Tensor;
using tensorflow::TensorProto;
using tensorflow::TensorShape;

namespace {

// The same barrier as ours: the value must be in memory, and any memory may have changed.
template <typename T>
inline void keep(const T& value) {
  asm volatile("" : : "r"(&value) : "memory");
}

// TensorFlow at its best: every tensor gets the same warm buffer, as it does from our pool. With
// its own allocator, large tensors wander over the heap and take up to three times as long.
class OneBuffer : public Allocator {
 public:
  explicit OneBuffer(void* buffer) : buffer_(buffer) {}
  std::string Name() override { return "one buffer"; }
  void* AllocateRaw(size_t, size_t) override { return buffer_; }
  void DeallocateRaw(void*) override {}

 private:
  void* buffer_;
};

TensorProto parsed;

}  // namespace

extern "C" {

int64_t allocate_and_free(int64_t iterations, const int64_t* sizes, int64_t count, int64_t stats) {
  Allocator* allocator = cpu_allocator();
  if (stats) tensorflow::EnableCPUAllocatorStats();
  allocator->ClearStats();
  int64_t position = 0;
  while (iterations--) {
    void* address = allocator->AllocateRaw(1, sizes[position]);
    keep(address);
    allocator->DeallocateRaw(address);
    if (++position == count) position = 0;
  }
  int64_t counted = stats ? allocator->GetStats()->num_allocs : 0;
  tensorflow::DisableCPUAllocatorStats();
  return counted;
}

int64_t init_shapes(int64_t iterations, const int64_t* dims, int64_t rank) {
  int64_t count = 0;
  while (iterations--) {
    TensorShape shape(absl::MakeConstSpan(dims, rank));
    keep(shape);
    count = shape.num_elements();
  }
  return count;
}

int64_t assign_shapes(int64_t iterations, const int64_t* dims, int64_t rank) {
  const TensorShape shape(absl::MakeConstSpan(dims, rank));
  int64_t count = 0;
  while (iterations--) {
    TensorShape copy = shape;
    keep(copy);
    count = copy.num_elements();
  }
  return count;
}

int64_t assign(int64_t iterations) {
  Tensor first(DT_FLOAT, TensorShape({10, 20})), second(DT_FLOAT, TensorShape({10, 20}));
  for (int64_t pairs = iterations / 2; pairs; --pairs) {
    keep(second = first);
    keep(first = second);
  }
  if (iterations % 2) keep(second = first);
  return first.SharesBufferWith(second);
}

int64_t create(int64_t iterations) {
  const TensorShape shape({10, 20});
  int64_t count = 0;
  while (iterations--) {
    Tensor tensor(DT_FLOAT, shape);
    keep(tensor);
    count = tensor.NumElements();
  }
  return count * sizeof(float);
}

int64_t create_in(int64_t iterations) {
  const TensorShape shape({10, 20});
  Allocator* allocator = cpu_allocator();
  int64_t count = 0;
  while (iterations--) {
    Tensor tensor(allocator, DT_FLOAT, shape);
    keep(tensor);
    count = tensor.NumElements();
  }
  return count * sizeof(float);
}

int64_t create_and_copy(int64_t iterations) {
  const TensorShape shape({10, 20});
  Allocator* allocator = cpu_allocator();
  int64_t references = 0;
  while (iterations--) {
    Tensor tensor(allocator, DT_FLOAT, shape);
    Tensor copy(tensor);
    keep(copy);
    if (!iterations) references = copy.RefCount();
  }
  return references;
}

int64_t create_and_move(int64_t iterations) {
  const TensorShape shape({10, 20});
  Allocator* allocator = cpu_allocator();
  int64_t count = 0;
  while (iterations--) {
    Tensor source(allocator, DT_FLOAT, shape);
    Tensor target(std::move(source));
    keep(target);
    count = target.NumElements();
  }
  return count * sizeof(float);
}

int64_t create_scalar_in(int64_t iterations) {
  const TensorShape shape({});
  Allocator* allocator = cpu_allocator();
  float value = 0;
  while (iterations--) {
    Tensor tensor(allocator, DT_FLOAT, shape);
    tensor.scalar<float>()() = 37;
    keep(tensor);
    value = *static_cast<const float*>(tensor.data());
  }
  return value;
}

int64_t create_host_scalar(int64_t iterations) {
  double value = 0;
  while (iterations--) {
    Tensor tensor(37.0);
    keep(tensor);
    value = *static_cast<const double*>(tensor.data());
  }
  return value;
}

// Parses the message for `from_proto`, and decodes it once into `elements`.
int64_t set_proto(const char* wire, int64_t wire_bytes, char* elements, int64_t size_bytes) {
  Tensor tensor;
  if (!parsed.ParseFromArray(wire, wire_bytes) || !tensor.FromProto(parsed)) return false;
  if (static_cast<int64_t>(tensor.TotalBytes()) != size_bytes) return false;
  std::memcpy(elements, tensor.data(), size_bytes);
  return true;
}

void from_proto(int64_t iterations) {
  while (iterations--) {
    Tensor tensor;
    keep(tensor.FromProto(parsed));
    keep(tensor);
  }
}

void from_proto_into(int64_t iterations, void* buffer) {
  OneBuffer allocator(buffer);
  while (iterations--) {
    Tensor tensor;
    keep(tensor.FromProto(&allocator, parsed));
    keep(tensor);
  }
}
}
