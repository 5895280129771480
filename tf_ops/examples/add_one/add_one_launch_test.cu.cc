#include "tf_ops/common/launch_testing.cu.h"
#include "tf_ops/examples/add_one/add_one_launch.h"

int main() {
  tf_opkit::testing::TestLauncher<int32_t>(
      /*inputs=*/1,
      [](const int32_t* in, const int32_t*, int64_t n, int32_t* out,
         cudaStream_t stream) {
        return tf_opkit::LaunchAddOne(in, n, out, stream);
      },
      [](int64_t x, int64_t) { return static_cast<int32_t>(x + 1); });
}
