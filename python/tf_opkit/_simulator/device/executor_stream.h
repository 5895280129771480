// The `stream_executor::Stream` behind TensorFlow's `GetGpuStream`.

#pragma once

#include "../runtime/streams.h"

namespace stream_executor {
class Stream;
}

namespace tf_opkit::simulator {

// Returns the one such object, for the stream of its first call. It can give
// its handle, wait, copy and zero. Whatever else an op asks of it is refused.
stream_executor::Stream* ExecutorStream(Stream& stream);

}  // namespace tf_opkit::simulator
