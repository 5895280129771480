// The `stream_executor::Stream` behind TensorFlow's `GetGpuStream`.

#pragma once

#include "../runtime/streams.h"

namespace stream_executor {
class Stream;
}

namespace tf_opkit::simulator {

// Returns the singleton, which wraps the stream given in the first call. It
// supports getting the handle, waiting, copying and zeroing. Any other method
// is reported as unsupported.
stream_executor::Stream* ExecutorStream(Stream& stream);

}  // namespace tf_opkit::simulator
