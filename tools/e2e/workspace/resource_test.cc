// Without NDEBUG, inline reference counting disagrees with the wheel and
// aborts.

#include "tensorflow/core/framework/resource_mgr.h"

#ifndef NDEBUG
#error "The wheel was built with NDEBUG, so its users must be too."
#endif

static int alive = 0;

struct Counted : tensorflow::ResourceBase {
  Counted() { ++alive; }
  ~Counted() override { --alive; }
  std::string DebugString() const override { return "Counted"; }
};

int main() {
  tensorflow::ResourceMgr manager;
  const bool created = manager.Create("c", "r", new Counted).ok() && alive == 1;
  return created && manager.Cleanup("c").ok() && alive == 0 ? 0 : 1;
}
