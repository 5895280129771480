// Wraps each CUDA runtime function that can use the default stream, with the
// linker's --wrap. _toolchain/streams.py finds their names by reading this
// file.

#undef CUDA_API_PER_THREAD_DEFAULT_STREAM  // Both variants are wrapped here.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#include <tuple>
#include <type_traits>

#include "op_streams.h"

namespace tf_opkit::streams {

extern "C" decltype(cudaMemsetAsync) RealMemsetAsync __asm__(
    "__real_cudaMemsetAsync");

namespace {

bool IsLegacy(cudaStream_t stream) {
  return !stream || stream == cudaStreamLegacy;
}

// Runs `work`, which uses a default stream, ordered with the ops' streams.
template <typename Work>
cudaError_t Fenced(Work work) {
  if (const cudaError_t error = DefaultWaitsForOps()) return error;
  const cudaError_t result = work(), error = OpsWaitForDefault();
  return result ? result : error;
}

// Calls `work` with the stream to use in place of `given`. In a source that is
// compiled with --default-stream per-thread, null means the thread's stream.
template <bool kIsPerThread, typename Work>
cudaError_t OnStream(cudaStream_t given, Work work) {
  if (given == cudaStreamPerThread || (kIsPerThread && !given)) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    cudaStreamIsCapturing(cudaStreamPerThread, &status);
    if (status) return work(given);  // It runs later, with its graph.
  } else if (!IsLegacy(given) || FindOpStream(&given)) {
    return work(given);
  }
  return Fenced([&] { return work(given); });
}

template <typename T>
auto Replace(T argument, cudaStream_t stream) {
  if constexpr (std::is_same_v<T, cudaStream_t>) {
    return stream;
  } else {
    return argument;
  }
}

template <bool kIsPerThread, typename... Arguments>
cudaError_t Call(cudaError_t (*real)(Arguments...), Arguments... arguments) {
  if constexpr ((std::is_same_v<Arguments, cudaStream_t> || ...)) {
    return OnStream<kIsPerThread>(
        std::get<cudaStream_t>(std::tuple(arguments...)),
        [&](cudaStream_t stream) {
          return real(Replace(arguments, stream)...);
        });
  } else {
    return Fenced([&] { return real(arguments...); });
  }
}

#if CUDART_VERSION >= 11080
template <bool kIsPerThread>
cudaError_t Call(decltype(cudaLaunchKernelExC)* real,
                 const cudaLaunchConfig_t* given, const void* kernel,
                 void** arguments) {
  if (!given) return real(given, kernel, arguments);
  return OnStream<kIsPerThread>(given->stream, [&](cudaStream_t stream) {
    cudaLaunchConfig_t config = *given;
    config.stream = stream;
    return real(&config, kernel, arguments);
  });
}
#endif

// Queries are not fenced. A fence is itself work on the stream, so a polling
// loop might never end.
template <bool kIsPerThread>
cudaError_t Query(decltype(cudaStreamQuery)* real, cudaStream_t stream) {
  if ((kIsPerThread && !stream) || !IsLegacy(stream) || FindOpStream(&stream))
    return real(stream);
  const cudaError_t error = QueryOps();
  return error ? error : real(stream);
}

// Many ops clear their output with cudaMemset, so avoid the fences if possible.
// That needs device memory: on memory that the host can read, the call must
// block.
template <bool kIsPerThread>
cudaError_t Memset(decltype(cudaMemset)* real, void* to, int value,
                   size_t size) {
  cudaStream_t stream;
  cudaPointerAttributes memory;
  if (!kIsPerThread && size && FindOpStream(&stream) &&
      !cudaPointerGetAttributes(&memory, to) &&
      memory.type == cudaMemoryTypeDevice) {
    return RealMemsetAsync(to, value, size, stream);
  }
  return Call<kIsPerThread>(real, to, value, size);
}

cudaError_t Created(cudaError_t error, unsigned flags) {
  return error || flags & cudaStreamNonBlocking ? error : NoteBlockingStream();
}

template <int kIndex, typename... Arguments>
std::tuple_element_t<kIndex, std::tuple<Arguments...>> ParameterOf(
    cudaError_t (*)(Arguments...));

}  // namespace

// clang-format off
#define LIST_1(F, name) F(name, 0)
#define LIST_2(F, name) LIST_1(F, name), F(name, 1)
#define LIST_3(F, name) LIST_2(F, name), F(name, 2)
#define LIST_4(F, name) LIST_3(F, name), F(name, 3)
#define LIST_5(F, name) LIST_4(F, name), F(name, 4)
#define LIST_6(F, name) LIST_5(F, name), F(name, 5)
#define LIST_7(F, name) LIST_6(F, name), F(name, 6)
#define LIST_8(F, name) LIST_7(F, name), F(name, 7)
#define LIST_9(F, name) LIST_8(F, name), F(name, 8)
#define PARAMETER(name, i) decltype(ParameterOf<i>(name)) a##i
#define ARGUMENT(name, i) a##i

// Starts the definition of `symbol`'s wrapper, with the parameters a0, a1...
#define BEFORE(symbol, name, count)                           \
  extern "C" decltype(name) __real_##symbol;                  \
  extern "C" __attribute__((visibility("hidden"))) cudaError_t \
  __wrap_##symbol(LIST_##count(PARAMETER, name))
#define BOTH(name, count, suffix, How)                                    \
  BEFORE(name, name, count) {                                             \
    return How<false>(__real_##name, LIST_##count(ARGUMENT, ));           \
  }                                                                       \
  BEFORE(name##suffix, name, count) {                                     \
    return How<true>(__real_##name##suffix, LIST_##count(ARGUMENT, ));    \
  }
#define WITH_STREAM(name, count) BOTH(name, count, _ptsz, Call)
#define NO_STREAM(name, count) BOTH(name, count, _ptds, Call)
#define QUERY(name, count) BOTH(name, count, _ptsz, Query)
#define MEMSET(name, count) BOTH(name, count, _ptds, Memset)
#define CREATE(name, count, flags)                                        \
  BEFORE(name, name, count) {                                             \
    return Created(__real_##name(LIST_##count(ARGUMENT, )), flags);       \
  }

CREATE(cudaStreamCreate, 1, cudaStreamDefault)
CREATE(cudaStreamCreateWithFlags, 2, a1)
CREATE(cudaStreamCreateWithPriority, 3, a1)
QUERY(cudaStreamQuery, 1)
MEMSET(cudaMemset, 3)

WITH_STREAM(cudaEventRecord, 2)
WITH_STREAM(cudaEventRecordWithFlags, 3)
WITH_STREAM(cudaFreeAsync, 2)
WITH_STREAM(cudaGraphLaunch, 2)
WITH_STREAM(cudaLaunchCooperativeKernel, 6)
WITH_STREAM(cudaLaunchHostFunc, 3)
WITH_STREAM(cudaLaunchKernel, 6)
WITH_STREAM(cudaMallocAsync, 3)
WITH_STREAM(cudaMallocFromPoolAsync, 4)
WITH_STREAM(cudaMemcpy2DAsync, 8)
WITH_STREAM(cudaMemcpy2DFromArrayAsync, 9)
WITH_STREAM(cudaMemcpy2DToArrayAsync, 9)
WITH_STREAM(cudaMemcpy3DAsync, 2)
WITH_STREAM(cudaMemcpy3DPeerAsync, 2)
WITH_STREAM(cudaMemcpyAsync, 5)
WITH_STREAM(cudaMemcpyFromArrayAsync, 7)
WITH_STREAM(cudaMemcpyFromSymbolAsync, 6)
WITH_STREAM(cudaMemcpyToArrayAsync, 7)
WITH_STREAM(cudaMemcpyToSymbolAsync, 6)
WITH_STREAM(cudaMemset2DAsync, 6)
WITH_STREAM(cudaMemset3DAsync, 4)
WITH_STREAM(cudaMemsetAsync, 4)
WITH_STREAM(cudaStreamAddCallback, 4)
WITH_STREAM(cudaStreamSynchronize, 1)
WITH_STREAM(cudaStreamWaitEvent, 3)
#if CUDART_VERSION >= 11080
WITH_STREAM(cudaLaunchKernelExC, 3)
#endif
#if CUDART_VERSION >= 13000  // What <<<>>> calls. A private header declares it.
cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);
WITH_STREAM(__cudaLaunchKernel, 6)
#endif

NO_STREAM(cudaMemcpy, 4)
NO_STREAM(cudaMemcpy2D, 7)
NO_STREAM(cudaMemcpy2DArrayToArray, 9)
NO_STREAM(cudaMemcpy2DFromArray, 8)
NO_STREAM(cudaMemcpy2DToArray, 8)
NO_STREAM(cudaMemcpy3D, 1)
NO_STREAM(cudaMemcpy3DPeer, 1)
NO_STREAM(cudaMemcpyArrayToArray, 8)
NO_STREAM(cudaMemcpyFromArray, 6)
NO_STREAM(cudaMemcpyFromSymbol, 5)
NO_STREAM(cudaMemcpyToArray, 6)
NO_STREAM(cudaMemcpyToSymbol, 5)
NO_STREAM(cudaMemset2D, 5)
NO_STREAM(cudaMemset3D, 3)

// These have no per-thread variant.
#define PEER(name, count)                                                 \
  BEFORE(name, name, count) {                                             \
    return Call<false>(__real_##name, LIST_##count(ARGUMENT, ));          \
  }
PEER(cudaMemcpyPeer, 5)
PEER(cudaMemcpyPeerAsync, 6)
// clang-format on

}  // namespace tf_opkit::streams
