#include "tensorflow/core/framework/op.h"

#include <vector>

// Only the precompiled header brings this class, so it shows that one was used.
static_assert(sizeof(tensorflow::OpKernel) > 0);

#if TF_MINOR_VERSION >= 22
tensorflow::int64 deprecated;
#endif

REGISTER_OP("Same");
