// CUDA's functions for streams.

#include "api.h"
#include "streams.h"

namespace tf_opkit::simulator {
namespace {

thread_local bool is_in_callback;

// The callback may pass the stream's results to any thread, so treat it as the
// host synchronizing with the stream.
template <typename F>
cudaError_t CallBack(cudaStream_t stream, F function) {
  {
    const ApiLock lock;
    WaitOnHost(QueuedOn(StreamOf(stream)));
  }
  struct Flag {
    Flag() { is_in_callback = true; }
    ~Flag() { is_in_callback = false; }
  } flag;
  function();
  return cudaSuccess;
}

}  // namespace

ApiLock::ApiLock() {
  if (!is_in_callback) return;
  ReportHere("invalid-call",
             "A stream's callback calls CUDA, which may fail or deadlock. Pass "
             "that work to another thread.");
}

CUDA_API(cudaDeviceSynchronize)() {
  const ApiLock lock;
  WaitOnHost(QueuedOnDevice(CurrentDevice()));
  return cudaSuccess;
}

OPKIT_EXPORT cudaError_t opkit_cudaThreadSynchronize() {
  return opkit_cudaDeviceSynchronize();
}

CUDA_API(cudaStreamCreateWithFlags)(cudaStream_t* stream, unsigned flags) {
  const ApiLock lock;
  *stream = HandleOf(NewStream(!(flags & cudaStreamNonBlocking)));
  return CheckFlags("cudaStreamCreateWithFlags", flags, cudaStreamNonBlocking);
}

CUDA_API(cudaStreamCreate)(cudaStream_t* stream) {
  return opkit_cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

CUDA_API(cudaStreamCreateWithPriority)(cudaStream_t* stream, unsigned flags,
                                       int) {
  return opkit_cudaStreamCreateWithFlags(stream, flags);
}

CUDA_API(cudaDeviceGetStreamPriorityRange)(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = 0;
  return cudaSuccess;
}

CUDA_API(cudaStreamGetFlags)(cudaStream_t stream, unsigned* flags) {
  const ApiLock lock;
  *flags = StreamOf(stream).is_blocking ? 0 : cudaStreamNonBlocking;
  return cudaSuccess;
}

#if CUDART_VERSION >= 12080
CUDA_API(cudaStreamGetDevice)(cudaStream_t stream, int* device) {
  const ApiLock lock;
  return *device = StreamOf(stream).device, cudaSuccess;
}
#endif

CUDA_API(cudaStreamDestroy)(cudaStream_t handle) {
  const ApiLock lock;
  Stream& stream = StreamOf(handle);
  if (stream.is_default || handle == cudaStreamPerThread) {
    return Fail(cudaErrorInvalidResourceHandle);
  }
  if (const OpScope* op = OpScope::Current(); op && &op->stream == &stream) {
    return Reject(cudaErrorInvalidResourceHandle, "invalid-call",
                  "cudaStreamDestroy gets TensorFlow's stream.");
  }
  stream.is_destroyed = true;
  return cudaSuccess;
}

CUDA_API(cudaStreamSynchronize)(cudaStream_t stream) {
  const ApiLock lock;
  WaitOnHost(QueuedOn(StreamOf(stream)));
  return cudaSuccess;
}

CUDA_API(cudaStreamQuery)(cudaStream_t stream) {
  const ApiLock lock;
  return Poll(QueuedOn(StreamOf(stream))) ? cudaSuccess : cudaErrorNotReady;
}

CUDA_API(cudaStreamIsCapturing)(cudaStream_t, cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}

CUDA_API(cudaLaunchHostFunc)(cudaStream_t stream, cudaHostFn_t function,
                             void* data) {
  return CallBack(stream, [=] { function(data); });
}

CUDA_API(cudaStreamAddCallback)(cudaStream_t stream,
                                cudaStreamCallback_t function, void* data,
                                unsigned flags) {
  const cudaError_t error = CheckFlags("cudaStreamAddCallback", flags, 0);
  return error ? error
               : CallBack(stream, [=] { function(stream, cudaSuccess, data); });
}

}  // namespace tf_opkit::simulator
