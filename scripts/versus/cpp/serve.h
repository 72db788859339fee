// The C++ side of a race. `sides.py` describes the protocol.
//
// A family sets up its work, hands its timed loops to `Serve`, and then gives its answers.

#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace versus {

using Args = std::vector<int64_t>;
using Loop = std::function<void(int64_t iterations)>;
using Settings = std::vector<std::pair<std::string, Loop>>;

// Runs the slices that the driver asks for, and returns when the race is over.
void Serve(const Settings& settings);
inline void Serve(Loop loop) { Serve({{"", std::move(loop)}}); }

bool Register(const char* name, void (*family)(const Args&));
#define FAMILY(name)                                            \
  void name(const versus::Args&);                               \
  const bool name##_registered = versus::Register(#name, name); \
  void name(const versus::Args& args)

[[noreturn]] void Fail(std::string_view reason);

inline void Require(bool condition, const char* reason) {
  if (__builtin_expect(!condition, 0)) Fail(reason);
}

template <typename Status>
inline void Ok(const Status& status) {
  if (__builtin_expect(!status.ok(), 0)) Fail(status.ToString());
}

// The same barrier as the ports': the value must be in memory, and any memory may have changed.
template <typename T>
inline void Keep(const T& value) {
  asm volatile("" : : "r"(&value) : "memory");
}

// The body is inlined, so an iteration pays for no indirect call.
template <typename Body>
Loop Repeat(Body body) {
  return [body](int64_t iterations) mutable {
    while (iterations--) body();
  };
}

// These two are `patterned` and `fingerprint` of the ports, on 32-bit words.
void FillWithPattern(void* data, int64_t size_bytes);
int64_t Fingerprint(const void* data, int64_t size_bytes);

// Answers are spelled as `answers.py` spells the ports' outputs.
void AnswerText(std::string_view text);
void AnswerFloat(double value);

template <typename T>
void Answer(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    AnswerFloat(value);
  } else {
    AnswerText(std::to_string(static_cast<int64_t>(value)));
  }
}

template <typename T>
void AnswerArray(const T* values, int64_t count) {
  constexpr int64_t kLongestSpelledOut = 128;
  if (count > kLongestSpelledOut) return Answer(Fingerprint(values, count * sizeof(T)));
  for (int64_t index = 0; index < count; ++index) Answer(values[index]);
}

}  // namespace versus
