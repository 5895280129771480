// The `stream_executor::Stream` behind TensorFlow's `GetGpuStream`.

#pragma once

#include "../runtime/streams.h"

namespace stream_executor {
class Stream;
}

namespace tf_opkit::simulator {

// Returns a new object, which is never freed. It supports getting the handle,
// waiting, copying and zeroing. Any other method is reported as unsupported.
stream_executor::Stream* NewExecutorStream(Stream& stream);

Stream& StreamBehind(const stream_executor::Stream* wrapper);

}  // namespace tf_opkit::simulator
