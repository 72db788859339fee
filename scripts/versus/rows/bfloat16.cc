// TensorFlow's bfloat16 conversions, between the caller's arrays.

#include <cstdint>

#include "tensorflow/core/framework/bfloat16.h"

using tensorflow::bfloat16;

extern "C" {

void truncate_to_bfloat16(int64_t iterations, const float* from, bfloat16* to, int64_t size) {
  while (iterations--) tensorflow::FloatToBFloat16(from, to, size);
}

void round_to_bfloat16(int64_t iterations, const float* from, bfloat16* to, int64_t size) {
  while (iterations--) tensorflow::RoundFloatToBFloat16(from, to, size);
}

void bfloat16_to_float32(int64_t iterations, const bfloat16* from, float* to, int64_t size) {
  while (iterations--) tensorflow::BFloat16ToFloat(from, to, size);
}
}
