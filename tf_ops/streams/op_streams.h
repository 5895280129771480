// Tracks the streams that a library's ops run on, and orders them with CUDA's
// default stream. Each library with CUDA code has its own copy.
//
// The frameworks' streams do not wait for the default stream, so work on the
// default stream would race with them. That work is moved to the op's stream
// when the move has no other effect. Otherwise it stays on the default stream,
// between two fences.

#ifndef TF_OPS_STREAMS_OP_STREAMS_H_
#define TF_OPS_STREAMS_OP_STREAMS_H_

#include <cuda_runtime_api.h>

#pragma GCC visibility push(hidden)

extern "C" {

// Adds a stream that runs this library's ops until the process ends.
void opkit_add_stream(int device, cudaStream_t stream);

// Call these around one call of an op, on its thread, with the stream's device
// current.
void opkit_enter_stream(cudaStream_t stream);
void opkit_leave_stream();

}  // extern "C"

namespace tf_opkit::streams {

// Whether work for the default stream can go to one op's stream instead, and if
// so, to which.
bool FindOpStream(cudaStream_t* stream);

// Makes the default stream wait for the ops' streams, or the reverse.
cudaError_t DefaultWaitsForOps();
cudaError_t OpsWaitForDefault();

// Whether the library calls a binary that may use the default stream, such as
// cuBLAS. That binary's work cannot be moved, so the library's own work must
// stay on the default stream too.
bool CallsOtherGpuCode();

// Whether this thread's op is being captured into a graph, which a fence with
// the default stream would break.
bool IsOpCaptured();

// Like cudaStreamQuery, for the ops' streams.
cudaError_t QueryOps();

// Call this after creating a blocking stream, which synchronizes with the
// default stream. From then on, work on the current device stays on the default
// stream, so that this synchronization still applies.
cudaError_t NoteBlockingStream();

}  // namespace tf_opkit::streams

#pragma GCC visibility pop

#endif  // TF_OPS_STREAMS_OP_STREAMS_H_
