#include "serve.h"

#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <map>
#include <sstream>

namespace versus {
namespace {

std::map<std::string, void (*)(const Args&)>& Families() {
  static std::map<std::string, void (*)(const Args&)> families;
  return families;
}

int64_t NowNs(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

void RunCase(const std::string& name) {
  std::istringstream parts(name);
  std::string family;
  std::getline(parts, family, '/');
  Args args;
  for (std::string part; std::getline(parts, part, '/');) args.push_back(std::stoll(part));
  if (!Families().count(family)) Fail("there is no family " + family);
  Families()[family](args);
  std::cout << std::endl;
}

}  // namespace

bool Register(const char* name, void (*family)(const Args&)) {
  return Families().emplace(name, family).second;
}

void Fail(std::string_view reason) {
  std::cerr << reason << std::endl;
  _exit(1);
}

void Serve(const Settings& settings) {
  std::cout << getpid();
  for (const auto& setting : settings) std::cout << '\t' << setting.first;
  std::cout << std::endl;
  for (std::string line; std::getline(std::cin, line) && !line.empty();) {
    if (line == "move") {
      std::cout << "moved" << std::endl;
      continue;
    }
    long setting, iterations;
    Require(std::sscanf(line.c_str(), "%ld %ld", &setting, &iterations) == 2, "a bad request");
    const Loop& loop = settings.at(setting).second;
    const int64_t cpu_start = NowNs(CLOCK_PROCESS_CPUTIME_ID), start = NowNs(CLOCK_MONOTONIC);
    loop(iterations);
    const int64_t end = NowNs(CLOCK_MONOTONIC), cpu_end = NowNs(CLOCK_PROCESS_CPUTIME_ID);
    std::cout << end - start << '\t' << cpu_end - cpu_start << std::endl;
  }
  std::cout << "answers";
}

void FillWithPattern(void* data, int64_t size_bytes) {
  auto* words = static_cast<uint32_t*>(data);
  for (int64_t index = 0; index < size_bytes / 4; ++index) {
    words[index] = static_cast<uint32_t>(index + 1) * 0x9E3779B1u;
  }
}

int64_t Fingerprint(const void* data, int64_t size_bytes) {
  const auto* words = static_cast<const uint32_t*>(data);
  uint64_t total = 0;
  for (int64_t index = 0; index < size_bytes / 4; ++index) {
    total += uint64_t{words[index]} * static_cast<uint32_t>(2 * index + 1);
  }
  return total;
}

void AnswerText(std::string_view text) { std::cout << '\t' << text; }

void AnswerFloat(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%.9g", value);
  AnswerText(text);
}

}  // namespace versus

// Each case gets a child of its own, so that no other case's heap or threads slow it: malloc takes
// locks once a process has had a second thread. A fork spares loading the libraries again.
int main() {
  for (std::string name; std::getline(std::cin, name);) {
    if (fork() == 0) {
      versus::RunCase(name);
      _exit(0);
    }
    int status = 1;
    wait(&status);
    if (status != 0) return 1;
  }
}
