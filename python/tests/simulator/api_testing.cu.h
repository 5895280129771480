// For the tests of CUDA's runtime API. They print the same on a real GPU and on
// the simulated one.

#pragma once

#include <cstring>
#include <functional>
#include <string>

#include "python/tests/simulator/buffer.cu.h"

// Only the simulator defines it.
extern "C" __attribute__((weak)) int opkit_take_findings(const char** text);

using tf_opkit::testing::Require;
using tf_opkit::testing::RequireOk;

inline int failures;

inline bool IsSimulated() { return opkit_take_findings; }

// Fails unless the simulator has found one defect of `kind` at `line`, or no
// defect if `kind` is empty.
inline void ExpectFinding(int line, const std::string& kind) {
  if (!IsSimulated()) return;
  const char* found;
  const int count = opkit_take_findings(&found);
  const std::string place = "_test.cu.cc:" + std::to_string(line) + ": ";
  if (kind.empty() ? count
                   : count != 1 || !strstr(found, place.c_str()) ||
                         !strstr(found, ("[" + kind + "]").c_str())) {
    printf("FAILED: wanted [%s] at line %d, and found: %s\n", kind.c_str(),
           line, found);
    ++failures;
  }
}

inline void Expect(bool holds, const char* what, int line,
                   const std::string& kind = "") {
  printf("%s: %s\n", holds ? "ok" : "FAILED", what);
  failures += !holds;
  ExpectFinding(line, kind);
  cudaGetLastError();
}

// Each use of these macros must be on one line.

#define HOLDS(...) Expect((__VA_ARGS__), #__VA_ARGS__, __LINE__)

// CUDA returns `error`, and the simulator also reports a defect of `kind`.
#define RETURNS(error, kind, ...) \
  Expect((__VA_ARGS__) == error, #__VA_ARGS__ " is " #error, __LINE__, kind)

// A real GPU may do anything with this code, so only the simulated one runs it.
#define UNDEFINED(kind, ...)            \
  if (IsSimulated()) {                  \
    __VA_ARGS__;                        \
    ExpectFinding(__LINE__, kind);      \
    RequireOk(cudaDeviceSynchronize()); \
  }

__global__ void Set(int* p, int value) { *p = value; }

__global__ void Spin(long long cycles) {
  for (const long long start = clock64(); cycles && clock64() - start < cycles;)
    continue;
}

inline cudaStream_t NewStream() {
  cudaStream_t stream;
  RequireOk(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline cudaEvent_t NewEvent(unsigned flags = cudaEventDefault) {
  cudaEvent_t event;
  RequireOk(cudaEventCreateWithFlags(&event, flags));
  return event;
}

// Whether `call` waits for a slow kernel that is already queued on `stream`.
inline bool Waits(const std::function<void()>& call,
                  cudaStream_t stream = nullptr) {
  const cudaEvent_t after = NewEvent();
  RequireOk(cudaDeviceSynchronize());
  Spin<<<1, 1, 0, stream>>>(IsSimulated() ? 0 : 200'000'000);
  RequireOk(cudaEventRecord(after, stream));
  call();
  const bool is_done = cudaEventQuery(after) == cudaSuccess;
  RequireOk(cudaEventSynchronize(after));
  RequireOk(cudaDeviceSynchronize());
  return is_done;
}
