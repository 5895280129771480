#include "tensorflow/core/framework/op_kernel.h"

#include <set>
#include <string>
#include <unordered_map>

#include "built_ins.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/function.h"
#include "tensorflow/core/framework/kernel_def.pb.h"

// Exported, but in none of the wheel's headers.
namespace tensorflow {
void* GlobalKernelRegistry();
const CustomKernelCreator* GetDefaultCustomKernelCreator();
void RegisterDefaultCustomKernelCreator(CustomKernelCreator* creator);
}  // namespace tensorflow

namespace tf_opkit::simulator {
namespace {

namespace tf = ::tensorflow;

// The start of a private struct. The keys are "Op:DEVICE:label". The values'
// layout varies, so an entry can be renamed but not erased.
struct KernelRegistry {
  tf::mutex mutex;
  std::unordered_multimap<std::string, char> kernels;
};

class XlaOnlyOnCpu : public tf::CustomKernelCreator {
 public:
  using Node = std::shared_ptr<const tf::NodeProperties>;

  // TensorFlow deletes the creator that we replace. That class has no data
  // members, so copying its vtable pointer copies the whole object.
  explicit XlaOnlyOnCpu(const CustomKernelCreator& xla)
      : copy_(*reinterpret_cast<void* const*>(&xla)) {}

  bool CanCreateKernel(const tf::FunctionLibraryRuntime& runtime,
                       const Node& node) const override {
    return xla_.CanCreateKernel(runtime, node);
  }

  absl::Status CreateKernel(
      tf::FunctionLibraryRuntime* runtime, const Node& node,
      std::unique_ptr<tf::OpKernel>* kernel) const override {
    if (runtime->device()->device_type() != "GPU") {
      return xla_.CreateKernel(runtime, node, kernel);
    }
    return absl::UnimplementedError(
        "XLA cannot compile for the simulated GPU. Run this function under "
        "tf.device('CPU'), or without jit_compile.");
  }

 private:
  void* const copy_;
  const CustomKernelCreator& xla_ =
      reinterpret_cast<const CustomKernelCreator&>(copy_);
};

}  // namespace

bool IsPlumbing(std::string_view op) {
  static const auto& plumbing =
      *new std::set<std::string_view>{"Const",
                                      "ControlTrigger",
                                      "Enter",
                                      "Exit",
                                      "HostConst",
                                      "Identity",
                                      "IdentityN",
                                      "If",
                                      "LoopCond",
                                      "Merge",
                                      "NextIteration",
                                      "NoOp",
                                      "PartitionedCall",
                                      "Placeholder",
                                      "Reshape",
                                      "Shape",
                                      "StatefulPartitionedCall",
                                      "StatelessIf",
                                      "StatelessWhile",
                                      "Switch",
                                      "While"};
  return op[0] == '_' || plumbing.count(op);
}

bool MoveBuiltInsToCpu() {
  auto& kernels =
      static_cast<KernelRegistry*>(tf::GlobalKernelRegistry())->kernels;
  if (kernels.size() != size_t(tf::GetAllRegisteredKernels().kernel_size()))
    return false;
  std::set<std::string> on_cpu;
  for (const auto& [key, unused] : kernels) {
    if (key.find(":CPU:") != key.npos)
      on_cpu.insert(key.substr(0, key.find(':')));
  }
  for (auto& [key, unused] : kernels) {
    const size_t colon = key.find(':');
    const std::string op = key.substr(0, colon);
    // Many DEVICE_DEFAULT kernels would run host code on device memory.
    const bool is_for_any = !key.compare(colon, 9, ":DEFAULT:");
    if (is_for_any ? on_cpu.count(op) && !IsPlumbing(op)
                   : !key.compare(colon, 5, ":GPU:")) {
      const_cast<std::string&>(key)[colon + 1] = '_';
    }
  }
  // TensorFlow 2.22 finds kernels in a copy of the registry, which only a new
  // registration refreshes.
  tf::kernel_factory::OpKernelRegistrar(
      tf::KernelDefBuilder("NoOp").Device("OPKIT_UNUSED").Build(), "Unused",
      +[](tf::OpKernelConstruction*) -> tf::OpKernel* { return nullptr; });
  if (const tf::CustomKernelCreator* xla =
          tf::GetDefaultCustomKernelCreator()) {
    tf::RegisterDefaultCustomKernelCreator(new XlaOnlyOnCpu(*xla));
  }
  return true;
}

}  // namespace tf_opkit::simulator
