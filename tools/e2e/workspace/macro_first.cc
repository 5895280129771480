// The precompiled header was made without this macro, so it must not be used.
#define EIGEN_USE_THREADS

#include "tensorflow/core/framework/op_kernel.h"

static_assert(sizeof(Eigen::ThreadPoolDevice) > 0);

REGISTER_OP("MacroFirst");
