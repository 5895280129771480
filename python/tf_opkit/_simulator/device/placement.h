// Keeps a test from passing on the CPU's kernel where it means the GPU's.
// _simulator/placement.py turns it on, and does the same for eager calls.

#pragma once

namespace tensorflow {
class OpKernel;
}

namespace tf_opkit::simulator {

// Records that a custom op's kernel starts on the GPU.
void CountRun(const tensorflow::OpKernel& kernel);

}  // namespace tf_opkit::simulator
