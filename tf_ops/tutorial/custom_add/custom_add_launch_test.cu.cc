#include <functional>

#include "tf_ops/common/launch_testing.cu.h"
#include "tf_ops/tutorial/custom_add/custom_add_launch.h"

int main() {
  using tf_opkit::LaunchCustomAdd;
  using tf_opkit::testing::TestLauncher;
  TestLauncher<float>(/*inputs=*/2, LaunchCustomAdd<float>, std::plus<float>());
  TestLauncher<double>(/*inputs=*/2, LaunchCustomAdd<double>,
                       std::plus<double>());
  TestLauncher<int32_t>(
      /*inputs=*/2, LaunchCustomAdd<int32_t>,
      [](int64_t a, int64_t b) { return static_cast<int32_t>(a + b); });
}
