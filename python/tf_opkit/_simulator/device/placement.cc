#include "tensorflow/core/framework/op_kernel.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "../runtime/findings.h"
#include "placement.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/framework/kernel_def.pb.h"
#include "tensorflow/core/util/device_name_utils.h"

namespace tf_opkit::simulator {
namespace {

namespace tf = ::tensorflow;

// Null until opkit_watch_placement is called.
std::atomic<const std::set<std::string>*> built_in_ops;

std::mutex runs_mutex;
auto& runs_by_op = *new std::map<std::string, int64_t>;
auto& runs_by_kernel = *new std::map<std::string, int64_t>;

bool IsCustom(const std::string& op) {
  const std::set<std::string>* built_in = built_in_ops;
  return built_in && !built_in->count(op);
}

// Returns a text such as "Cube (T = half)".
std::string NameOf(const tf::KernelDef& kernel) {
  std::set<std::string> parts;
  for (const auto& constraint : kernel.constraint()) {
    std::string values;
    for (const int type : constraint.allowed_values().list().type()) {
      values += values.empty() ? " = " : " or ";
      values += tf::DataTypeString(tf::DataType(type));
    }
    parts.insert(constraint.name() + values);
  }
  if (!kernel.label().empty()) parts.insert("label " + kernel.label());
  std::string listed;
  for (const std::string& part : parts)
    listed += (listed.empty() ? " (" : ", ") + part;
  return kernel.op() + listed + (parts.empty() ? "" : ")");
}

bool HasCustomGpuKernel(const std::string& op) {
  if (!IsCustom(op)) return false;
  const tf::KernelList kernels = tf::GetRegisteredKernelsForOp(op);
  return std::any_of(
      kernels.kernel().begin(), kernels.kernel().end(),
      [](const tf::KernelDef& each) { return each.device_type() == "GPU"; });
}

// Returns the error for an op that was placed on the GPU and went to the CPU,
// or "" if that is no mistake.
std::string Misplaced(const std::string& op, bool takes_resource) {
  if (IsIgnored("placement") || !HasCustomGpuKernel(op)) return "";
  const char* cause =
      takes_resource
          ? "it takes a variable or another resource that is on the CPU, as "
            "every variable is beside the simulated GPU. To test the GPU "
            "kernel, have it take the variable's value"
          : "no GPU kernel fits its types and attrs, or it is colocated with "
            "an op on the CPU. Register such a kernel, or move the call out of "
            "tf.device";
  return Describe({{"placement", "",
                    Format("%s was placed on the GPU, but TensorFlow chose its "
                           "CPU kernel, because %s. OPKIT_GPU_IGNORE=placement "
                           "allows the CPU kernel.",
                           op.c_str(), cause)}});
}

bool IsGpu(const std::string& device) {
  tf::DeviceNameUtils::ParsedName name;
  return tf::DeviceNameUtils::ParseFullName(device, &name) && name.has_type &&
         name.type == "GPU";
}

bool TakesResource(const tf::Node& node) {
  const auto& types = node.input_types();
  return std::any_of(types.begin(), types.end(), [](tf::DataType type) {
    return type == tf::DT_RESOURCE || tf::IsRefType(type);
  });
}

// Constant folding runs CPU kernels. The runtime's skips a node with the first
// attr, and Grappler's skips a node with "_tpu_" in an attr's name. Neither
// attr has any other effect.
void PreventFolding(tf::Node& node) {
  node.AddAttr("_scoped_allocator", std::vector<int>());
  node.AddAttr("_opkit_tpu_or_gpu", true);
}

class KeepOnGpu : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    for (tf::Node* node : (*options.graph)->op_nodes()) {
      if (IsGpu(node->assigned_device_name())) {
        if (HasCustomGpuKernel(node->type_string())) PreventFolding(*node);
      } else if (IsGpu(node->requested_device())) {
        const std::string error =
            Misplaced(node->type_string(), TakesResource(*node));
        if (!error.empty()) return absl::InternalError(error);
      }
    }
    return absl::OkStatus();
  }
};

// Returns a copy that lasts until this thread's next.
const char* ForPython(std::string text) {
  thread_local std::string kept;
  return (kept = std::move(text)).c_str();
}

}  // namespace

void CountRun(const tf::OpKernel& kernel) {
  if (!IsCustom(kernel.def().op())) return;
  const tf::KernelDef* found = nullptr;
  tf::FindKernelDef(tf::DeviceType("GPU"), kernel.def(), &found, nullptr)
      .IgnoreError();
  const std::lock_guard lock(runs_mutex);
  ++runs_by_op[kernel.def().op()];
  if (found) ++runs_by_kernel[NameOf(*found)];
}

// Call it once, before any custom op is loaded.
OPKIT_EXPORT void opkit_watch_placement() {
  auto* ops = new std::set<std::string>;
  const tf::KernelList kernels = tf::GetAllRegisteredKernels();
  for (const tf::KernelDef& kernel : kernels.kernel()) ops->insert(kernel.op());
  built_in_ops = ops;
  auto pass = std::make_unique<KeepOnGpu>();
  pass->set_name("KeepOnGpu");
  tf::OptimizationPassRegistry::Global()->Register(
      tf::OptimizationPassRegistry::POST_PLACEMENT, 0, std::move(pass));
}

// Returns how often a custom op has run on the GPU, or -1 for a built-in op.
OPKIT_EXPORT int64_t opkit_op_runs(const char* op) {
  if (!IsCustom(op)) return -1;
  const std::lock_guard lock(runs_mutex);
  return runs_by_op[op];
}

// Returns a line for each custom GPU kernel: its runs, a space and its name.
OPKIT_EXPORT const char* opkit_kernel_run_counts() {
  const tf::KernelList kernels = tf::GetAllRegisteredKernels();
  std::string lines;
  const std::lock_guard lock(runs_mutex);
  for (const tf::KernelDef& kernel : kernels.kernel()) {
    if (kernel.device_type() != "GPU" || !IsCustom(kernel.op())) continue;
    const std::string name = NameOf(kernel);
    lines += std::to_string(runs_by_kernel[name]) + " " + name + "\n";
  }
  return ForPython(lines);
}

OPKIT_EXPORT const char* opkit_misplaced(const char* op, int takes_resource) {
  return ForPython(Misplaced(op, takes_resource));
}

}  // namespace tf_opkit::simulator
