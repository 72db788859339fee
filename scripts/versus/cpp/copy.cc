// The limit for bulk kernels: a copy of the same bytes, with stores that bypass the cache.

#include <immintrin.h>
#include <sys/mman.h>

#include <cstdlib>

#include "serve.h"

namespace {

using namespace versus;

constexpr int64_t kPage = 4096, kHugePage = 2 << 20;

char* OnHugePages(int64_t size_bytes) {
  void* block = std::aligned_alloc(kHugePage, size_bytes);
  Require(block, "out of memory");
  madvise(block, size_bytes, MADV_HUGEPAGE);
  return static_cast<char*>(block);
}

// Some CPUs keep more reads in flight if a copy takes a line from each of several pages in turn.
template <int64_t kPages>
void Stream(char* to, const char* from, int64_t size_bytes) {
  for (int64_t start = 0; start < size_bytes; start += kPages * kPage) {
    for (int64_t line = start; line < start + kPage; line += 64) {
#pragma GCC unroll 4
      for (int64_t page = 0; page < kPages; ++page) {
        const auto* source = reinterpret_cast<const __m256i*>(from + line + page * kPage);
        auto* target = reinterpret_cast<__m256i*>(to + line + page * kPage);
        const __m256i low = source[0], high = source[1];
        _mm256_stream_si256(target, low);
        _mm256_stream_si256(target + 1, high);
      }
    }
  }
  _mm_sfence();
}

void Memcpy(char* to, const char* from, int64_t size_bytes) { std::memcpy(to, from, size_bytes); }

FAMILY(Copy) {
  const int64_t size_bytes = args[0];
  Require(size_bytes % kHugePage == 0, "the size is not a multiple of 2 MiB");
  char *from = OnHugePages(size_bytes), *to = OnHugePages(size_bytes);
  FillWithPattern(from, size_bytes);
  auto checked = [=](void (*copy)(char*, const char*, int64_t)) {
    std::memset(to, 0, size_bytes);
    copy(to, from, size_bytes);
    Require(std::memcmp(to, from, size_bytes) == 0, "the copy differs");
    return Repeat([=] {
      copy(to, from, size_bytes);
      Keep(to);
    });
  };
  Serve({{"streaming stores", checked(Stream<1>)},
         {"streaming stores, four pages at a time", checked(Stream<4>)},
         {"memcpy", checked(Memcpy)}});
}

}  // namespace
