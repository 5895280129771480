// OPKIT_OP, and the rest of the private files.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_DECLARING_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_DECLARING_H_

// What an initializer leaves out is meant to be zero.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#include "opkit/private/parallel.h"
#include "opkit/private/tensorflow.h"
#include "opkit/private/tensors.h"
#ifdef __CUDACC__
#include "opkit/private/cuda.h"
#endif
#ifdef OPKIT_HAS_TWIN
#include "opkit/private/twin.h"
#endif
#pragma GCC diagnostic pop

namespace opkit {
namespace internal {

// Lets a temporary be passed to a reference that is not const.
template <typename P, typename T>
P&& Passed(T&& value) {
  return static_cast<P&&>(value);
}

template <typename Result, typename... P, size_t... kAt>
Status InvokeWith(Result (*function)(P...),
                  [[maybe_unused]] const Kernel& kernel,
                  [[maybe_unused]] Call& call, std::index_sequence<kAt...>) {
  const auto run = [&] {
    return function(Passed<P>(
        Binding<std::decay_t<P>>::Make(call, kernel.bindings[kAt].index))...);
  };
  if constexpr (std::is_void_v<Result>) {
    return run(), Status();
  } else {
    return run();
  }
}

template <typename Result, typename... P>
Status Invoke(const Kernel& kernel, Call& call) {
  if (const auto merge = call.node.own_op().merge_outputs) merge(call);
  return InvokeWith(reinterpret_cast<Result (*)(P...)>(kernel.function), kernel,
                    call, std::index_sequence_for<P...>());
}

OPKIT_PRIVATE_COLD void AddKernel(Op& op, const Gpu* gpu, void (*function)(),
                                  Status (*invoke)(const Kernel&, Call&),
                                  const Parameter* parameters, int count) {
  Kernel& kernel = *new Kernel();
  const OpkitKernel** last = &op.kernels;
  while (*last) last = &Own(*last)->next;
  *last = &kernel;
  kernel.size = sizeof(OpkitKernel), kernel.gpu = gpu;
  kernel.device = gpu ? kOpkitCuda : kOpkitCpu;
  kernel.function = function, kernel.invoke = invoke;
  kernel.bindings = new Parameter[kernel.parameter_count = count];
  std::memcpy(kernel.bindings, parameters, count * sizeof(Parameter));
}

template <typename Result, typename... P>
OPKIT_PRIVATE_COLD void AddKernel(Op& op, const Gpu* gpu,
                                  Result (*function)(P...)) {
  static_assert(std::is_void_v<Result> || std::is_same_v<Result, Status>,
                "A kernel returns void or an opkit::Status.");
#ifdef OPKIT_HAS_TWIN
  __attribute__((used)) static constexpr KernelMark<std::decay_t<P>...> kMark;
#endif
  const Parameter parameters[] = {Binding<std::decay_t<P>>::kParameter..., {}};
  AddKernel(op, gpu, reinterpret_cast<void (*)()>(function),
            Invoke<Result, P...>, parameters, sizeof...(P));
}

// What OPKIT_EACH gives. `choose` takes a T*, and returns the kernel for T.
template <typename Choose, typename... Types>
struct ForTypes {
  ForTypes operator+() const { return *this; }
  Choose choose;
};

template <typename... Types, typename Choose>
OPKIT_PRIVATE_COLD ForTypes<Choose, Types...> EachType(Choose choose) {
  return {choose};
}

template <typename Choose, typename... Types>
OPKIT_PRIVATE_COLD void AddKernel(Op& op, const Gpu* gpu,
                                  ForTypes<Choose, Types...> each) {
  (AddKernel(op, gpu, each.choose(static_cast<Types*>(nullptr))), ...);
}

template <bool kHasCuda>
OPKIT_PRIVATE_COLD const Gpu* UseGpu() {
  if constexpr (kHasCuda) run_on_gpu = RunKernel<kOpkitCuda>;
  return GpuIf<kHasCuda>();
}

// Returns null if there is no room.
OPKIT_PRIVATE_COLD Spec* AddSpec(Op& op, int role, const char* text) {
  if (op.counts[role] == kOpkitMaxSpecs) {
    op.problem = "it has over 32 inputs, outputs or attrs. Use a list.";
    return nullptr;
  }
  Spec& spec = op.own_specs[role][op.counts[role]];
  op.specs[role] = op.listed_specs[role];
  op.listed_specs[role][op.counts[role]++] = &spec;
  spec.size = sizeof(OpkitSpec), spec.role = role, spec.text = strdup(text);
  spec.type_attr = spec.length_attr = spec.shared_input = spec.rank = -1;
  const Bytes name = Token(text);
  char* copy = strdup(name.data);
  copy[name.size] = 0, spec.name = copy;
  return &spec;
}

// Returns the input or output that a method names, or null after a problem.
OPKIT_PRIVATE_COLD Spec* TensorNamed(Op& op, const char* method,
                                     const char* name) {
  for (int role = kOpkitInput; role <= kOpkitOutput; ++role) {
    const int at = IndexOf(op, role, {name, std::strlen(name)});
    if (at >= 0) return &op.own_specs[role][at];
  }
  op.problem = Joined(method, "(\"", name,
                      "\") names no input or output declared above it.");
  return nullptr;
}

// `Tag` gives each op its own copy of these callbacks.
template <typename Tag>
struct Site {
  OPKIT_PRIVATE_COLD static void* CreateOnCpu(void* construction) {
    return CreateKernel(op, kOpkitCpu, construction);
  }
  OPKIT_PRIVATE_COLD static void* CreateOnGpu(void* construction) {
    return CreateKernel(op, kOpkitCuda, construction);
  }
  OPKIT_PRIVATE_COLD static void Infer(void* context, void* status) {
    ShapeFunction(op, context, status);
  }
  OPKIT_PRIVATE_COLD static Declaration Start(const char* name,
                                              const char* file, int line) {
    op.size = sizeof(OpkitOp), op.name = strdup(name);
    op.file = file, op.line = line;
    op.create[0] = CreateOnCpu, op.create[1] = CreateOnGpu, op.infer = Infer;
    Declaration declaration;
    Access::OpOf(declaration) = &op;
    return declaration;
  }
  static inline Op op;
};

// Set by the adapter of ONNX Runtime or LiteRT, if that is linked to the ops.
// In a program that converts a model, TensorFlow has the ops already.
OPKIT_PRIVATE_VARIABLE bool is_for_runtime;

struct Declared {
  OPKIT_PRIVATE_COLD Declared(Declaration declaration) {
    Op& op = *Access::OpOf(declaration);
    try {
      Complete(op);
      if (op.complete_batch) op.complete_batch(op);
    } catch (...) {
      op.problem = Joined(op.file, ":", op.line, ": ", op.name, ": ",
                          Caught().message());
    }
    const OpkitOp** last = &table.ops;
    while (*last) last = &const_cast<OpkitOp*>(*last)->next;
    *last = &op;
    if (!is_for_runtime && FindTensorFlow()) Register(op);
  }
};

}  // namespace internal

OPKIT_PRIVATE_COLD Declaration& Declaration::Input(const char* spec) {
  return internal::AddSpec(*op_, kOpkitInput, spec), *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::ConstantInput(const char* spec) {
  if (auto* added = internal::AddSpec(*op_, kOpkitInput, spec))
    added->is_constant = true;
  return *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::Output(const char* spec) {
  return internal::AddSpec(*op_, kOpkitOutput, spec), *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::Attr(const char* spec) {
  return internal::AddSpec(*op_, kOpkitAttr, spec), *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::Doc(const char* text) {
  return op_->doc = strdup(text), *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::Gradient(const char* op) {
  return op_->gradient = strdup(op), *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::NoGradient(const char* name) {
  if (auto* spec = internal::TensorNamed(*op_, "NoGradient", name))
    spec->no_gradient = true;
  return *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::Stateful() {
  return op_->is_stateful = true, *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::InPlace(const char* input,
                                                     const char* output) {
  for (int i = 0; i < op_->counts[kOpkitOutput]; ++i) {
    internal::Spec& spec = op_->own_specs[kOpkitOutput][i];
    if (!std::strcmp(spec.name, output))
      return spec.shares = strdup(input), *this;
  }
  return op_->problem =
             "InPlace() names an output that is not declared above it.",
         *this;
}

template <typename Rule>
OPKIT_PRIVATE_COLD Declaration& Declaration::Shape(Rule rule) {
  static_assert(
      std::is_convertible_v<Rule, void (*)(Shapes&)> ||
          std::is_convertible_v<Rule, Status (*)(Shapes&)>,
      "A shape rule is a function of opkit::Shapes&, with no captures.");
  if constexpr (std::is_convertible_v<Rule, void (*)(Shapes&)>) {
    op_->rule = rule;
    op_->is_elementwise = op_->rule == Elementwise;
  } else {
    op_->rule_with_status = rule;
  }
  return *this;
}

template <typename... Functions>
OPKIT_PRIVATE_COLD Declaration& Declaration::Kernels(Functions... kernels) {
  (internal::AddKernel(*op_, nullptr, +kernels), ...);
  return *this;
}

// A build with CUDA looks for this text, and refuses to lose the GPU kernels.
#define OPKIT_PRIVATE_WITHOUT_NVCC             \
  [[maybe_unused]] const char* volatile mark = \
      "opkit: without nvcc: " __BASE_FILE__

template <bool kHasCuda, typename... Functions>
OPKIT_PRIVATE_COLD Declaration& Declaration::GpuKernels(
    [[maybe_unused]] Functions... kernels) {
  if constexpr (kHasCuda)
    (internal::AddKernel(*op_, internal::UseGpu<kHasCuda>(), +kernels), ...);
  else
    OPKIT_PRIVATE_WITHOUT_NVCC;
  return *this;
}

template <bool kHasCuda>
OPKIT_PRIVATE_COLD Declaration& Declaration::OnGpu() {
  using namespace internal;
  if (!op_->kernels) op_->problem = "OnGpu() must follow .Kernels().";
  if constexpr (kHasCuda) {
    for (Kernel* kernel = Own(op_->kernels); kernel;
         kernel = Own(kernel->next)) {
      if (kernel->gpu) continue;
      AddKernel(*op_, UseGpu<kHasCuda>(), kernel->function, kernel->invoke,
                kernel->bindings, kernel->parameter_count);
    }
  } else {
    OPKIT_PRIVATE_WITHOUT_NVCC;
  }
  return *this;
}

}  // namespace opkit

#define OPKIT_PRIVATE_EACH(Kernel, ...)                           \
  ::opkit::internal::EachType<__VA_ARGS__>([](auto* opkit_type) { \
    return Kernel<std::remove_pointer_t<decltype(opkit_type)>>;   \
  })

#define OPKIT_PRIVATE_OP(name, number) OPKIT_PRIVATE_OP_AT(name, number)
// nvcc fails on an unnamed namespace directly inside the user's own.
#define OPKIT_PRIVATE_OP_AT(name, number)                                     \
  namespace opkit_tag_##number {                                              \
    namespace {                                                               \
    struct Tag;                                                               \
    }                                                                         \
  }                                                                           \
  static const ::opkit::internal::Declared opkit_declared_##number =          \
      ::opkit::internal::Site<opkit_tag_##number::Tag>::Start(name, __FILE__, \
                                                              __LINE__)

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_DECLARING_H_
