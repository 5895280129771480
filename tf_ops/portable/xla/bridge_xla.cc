// Compiles any portable op for XLA on the CPU, as a custom call into its
// library. This is the only part of portable ops that is built for each
// TensorFlow. _portable/xla.py loads it when XLA first meets one.

#include "tensorflow/core/framework/op_kernel.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "opkit/private/abi.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/framework/node_def.pb.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/public/session_options.h"
#include "xla/service/custom_call_target_registry.h"
#include "xla/shape_util.h"

namespace tf_opkit {
namespace {

namespace tf = ::tensorflow;
using ::opkit::internal::CallFunction;
using ::opkit::internal::Operand;
using ::opkit::internal::Pool;
using ::opkit::internal::Request;

constexpr char kTarget[] = "opkit_portable_1";
// XLA carries a serialized NodeDef to each call, with these beside its attrs.
constexpr char kInputs[] = "_opkit_inputs", kShapes[] = "_opkit_shapes";

// The code of each op, by TensorFlow's name for it. A reload replaces an entry.
struct Code {
  const char* op;
  CallFunction* call;
};
std::mutex code_mutex;
auto& codes = *new std::map<std::string, Code>;

const Pool* intra_op_pool;

absl::Status Call(const std::string& name, absl::string_view node,
                  std::vector<Operand>& operands, const Pool* pool) {
  std::unique_lock lock(code_mutex);
  const Code code = codes[name];
  lock.unlock();
  if (!code.call) return absl::NotFoundError(name + " is not loaded.");
  Request request = {code.op,
                     node.data(),
                     static_cast<int64_t>(node.size()),
                     operands.data(),
                     static_cast<int64_t>(operands.size()),
                     pool,
                     ""};
  const auto result = static_cast<absl::StatusCode>(code.call(&request));
  return absl::Status(result, request.message);
}

// `status` is an XlaCustomCallStatus, whose functions most wheels do not
// export.
void Run(void* result, void** inputs, const char* opaque, size_t size,
         std::optional<std::string>* status) {
  tf::NodeDef node;
  if (!node.ParseFromString(std::string(opaque, size))) std::abort();
  const int64_t input_count = node.attr().at(kInputs).i();
  const auto& shapes = node.attr().at(kShapes).list().shape();
  std::vector<Operand> operands(shapes.size());
  // XLA gives a lone output's buffer, or a table of several.
  void** outputs =
      shapes.size() - input_count == 1 ? &result : static_cast<void**>(result);
  for (int i = 0; i < shapes.size(); ++i) {
    operands[i].data = i < input_count ? inputs[i] : outputs[i - input_count];
    for (const auto& dim : shapes[i].dim())
      operands[i].dims[operands[i].rank++] = dim.size();
  }
  const absl::Status called =
      Call(node.op(), {opaque, size}, operands, intra_op_pool);
  if (!called.ok()) *status = node.op() + ": " + std::string(called.message());
}

// Each CPU device shares the process's threads, and this one lives for good.
const Pool* IntraOpPool() {
  const auto* workers =
      tf::DeviceFactory::NewDevice("CPU", {}, "/job:localhost/replica:0/task:0")
          .release()
          ->tensorflow_cpu_worker_threads();
  const auto schedule = [](void* pool, void (*task)(void*), void* data) {
    static_cast<tf::thread::ThreadPool*>(pool)->Schedule([=] { task(data); });
  };
  return new Pool{workers->num_threads, schedule, workers->workers};
}

absl::Status Compile(tf::XlaOpKernelContext& context) {
  static const bool is_set_up = [] {
    intra_op_pool = IntraOpPool();
    xla::CustomCallTargetRegistry::Global()->Register(
        kTarget, reinterpret_cast<void*>(Run), "Host");
    return true;
  }();
  (void)is_set_up;

  tf::NodeDef node;
  node.set_op(context.op_kernel().type_string());
  *node.mutable_attr() = context.op_kernel().def().attr();
  const int input_count = context.num_inputs();
  std::vector<Operand> operands(input_count + context.num_outputs());
  std::vector<xla::XlaOp> inputs;
  for (int i = 0; i < input_count; ++i) {
    const auto shape = context.InputXlaShape(i);
    if (!shape.ok()) return shape.status();
    if (!shape->is_static()) {
      return absl::UnimplementedError(
          "XLA cannot run " + node.op() +
          " on a tensor whose size depends on the data. Call it outside "
          "jit_compile=True.");
    }
    const auto dims = shape->dimensions();
    operands[i].rank = dims.size();
    std::copy_n(dims.begin(),
                std::min(dims.size(), std::size(operands[i].dims)),
                operands[i].dims);
    inputs.push_back(context.Input(i));
  }
  TF_RETURN_IF_ERROR(
      Call(node.op(), node.SerializeAsString(), operands, /*pool=*/nullptr));

  std::vector<tf::TensorShape> shapes;
  std::vector<xla::Shape> given, results;
  for (int i = 0; i < static_cast<int>(operands.size()); ++i) {
    const absl::Span<const int64_t> dims(operands[i].dims, operands[i].rank);
    const xla::PrimitiveType type =
        i < input_count ? context.input_xla_type(i)
                        : context.output_xla_type(i - input_count);
    if (type == xla::PRIMITIVE_TYPE_INVALID)
      return absl::UnimplementedError("XLA lacks a type of " + node.op() + ".");
    shapes.emplace_back(dims);
    (i < input_count ? given : results)
        .push_back(xla::ShapeUtil::MakeShapeWithDescendingLayout(type, dims));
  }
  tf::AddNodeAttr(kInputs, input_count, &node);
  tf::AddNodeAttr(kShapes, shapes, &node);
  const bool is_lone = results.size() == 1;
  const xla::XlaOp call = xla::CustomCallWithLayout(
      context.builder(), kTarget, inputs,
      is_lone ? results[0] : xla::ShapeUtil::MakeTupleShape(results), given,
      node.SerializeAsString(), /*has_side_effect=*/false,
      /*output_operand_aliasing=*/{}, /*literal=*/nullptr, xla::SCHEDULE_NONE,
      xla::API_VERSION_STATUS_RETURNING_UNIFIED);
  for (int i = 0; i < context.num_outputs(); ++i)
    context.SetOutput(i, is_lone ? call : xla::GetTupleElement(call, i));
  return absl::OkStatus();
}

}  // namespace

// Gives the code of an op. `op`, its name in its library, must last for good.
extern "C" __attribute__((visibility("default"))) void opkit_xla_serve(
    const char* name, const char* op, CallFunction* call) {
  std::lock_guard lock(code_mutex);
  codes[name] = {op, call};
}

// Does the work of an XlaOpKernel.
extern "C" __attribute__((visibility("default"))) void opkit_xla_compile(
    tf::OpKernelContext* context) {
  tf::XlaOpKernelContext xla_context(context);
  OP_REQUIRES_OK(context, Compile(xla_context));
}

}  // namespace tf_opkit
