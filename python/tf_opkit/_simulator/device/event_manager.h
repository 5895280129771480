// TensorFlow's EventMgr, through which an op runs code once the GPU has done
// the work that is queued so far.

#pragma once

#include <functional>

#include "../runtime/streams.h"

namespace tensorflow {
class EventMgr;
}

namespace tf_opkit::simulator {

// Returns an object on which only `ThenExecute` may be called.
tensorflow::EventMgr* EventManager();

// Runs `function` as late as it can: when the calling op returns or blocks.
// Until then the host has not waited for the stream.
void ThenExecute(Stream& stream, std::function<void()> function);

}  // namespace tf_opkit::simulator
