// Ops that might harm the checker itself. Their docs match what it must say.

#include "tensorflow/core/framework/op_kernel.h"

#include <cstdio>
#include <stdexcept>
#include <unistd.h>
#include <vector>

#include "planting.h"

namespace planted {

OP(Throws, "crash.*kernel.*std::invalid_argument.*not a refusal", UNARY) {
  throw std::invalid_argument("not a refusal");
}

OP(Exits, "crash.*exit status 0", UNARY) { exit(0); }

OP(Eats, "memory.*memory-mb", UNARY) {
  for (std::vector<std::vector<char>> all;;) all.emplace_back(1 << 24, 1);
}

OP(Prints, "hang", UNARY) {
  for (const std::string line(999, 'x');;) puts(line.c_str());
}

OP(FillsDisk, "memory.*MB of files", UNARY) {
  const std::vector<char> bytes(1 << 24);
  for (int i = 0;; ++i) {
    FILE* file = fopen(std::to_string(i).c_str(), "w");
    fwrite(bytes.data(), 1, bytes.size(), file);
    fclose(file);
  }
}

// Its helper writes its id, and leaves the process group.
OP(LeavesHelper, "crash.*Aborted", UNARY) {
  if (fork()) {
    usleep(50'000);
    abort();
  }
  setsid();
  FILE* file = fopen(getenv("HELPERS"), "a");
  fprintf(file, "%d\n", getpid());
  fclose(file);
  for (;;) pause();
}

OP(ShapeFunctionThrows, "crash.*shape function.*std::out_of_range",
   .Input("x: float")
       .Output("y: float")
       .SetShapeFn([](si::InferenceContext*) -> absl::Status {
         throw std::out_of_range("no");
       })) {
  c->set_output(0, c->input(0));
}

OP(Waits, "hang", UNARY) {
  FILE* file = fopen(getenv("HELPERS"), "a");
  fprintf(file, "%d\n", getpid());
  fclose(file);
  for (;;) pause();
}

}  // namespace planted
