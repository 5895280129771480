// OPKIT_OP, and the rest of the private files.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_DECLARING_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_DECLARING_H_

// What an initializer leaves out is meant to be zero.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#include "opkit/private/exports.h"
#include "opkit/private/matching.h"
#include "opkit/private/parallel.h"
#include "opkit/private/tensorflow.h"
#include "opkit/private/tensors.h"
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
        Binding<std::decay_t<P>>::Make(call, kernel.parameters[kAt].index))...);
  };
  if constexpr (std::is_void_v<Result>) {
    return run(), Status();
  } else {
    return run();
  }
}

template <typename Result, typename... P>
Status Invoke(const Kernel& kernel, Call& call) {
  return InvokeWith(reinterpret_cast<Result (*)(P...)>(kernel.function), kernel,
                    call, std::index_sequence_for<P...>());
}

OPKIT_PRIVATE_COLD void AddKernel(Op& op, void (*function)(),
                                  Status (*invoke)(const Kernel&, Call&),
                                  const Parameter* parameters, int count) {
  Kernel** last = &op.kernels;
  while (*last) last = &(*last)->next;
  Kernel& kernel = *(*last = new Kernel());
  kernel.function = function, kernel.invoke = invoke;
  kernel.parameters = new Parameter[kernel.parameter_count = count];
  std::memcpy(kernel.parameters, parameters, count * sizeof(Parameter));
}

template <typename Result, typename... P>
OPKIT_PRIVATE_COLD void AddKernel(Op& op, Result (*function)(P...)) {
  static_assert(std::is_void_v<Result> || std::is_same_v<Result, Status>,
                "A kernel returns void or an opkit::Status.");
  const Parameter parameters[] = {Binding<std::decay_t<P>>::kParameter..., {}};
  AddKernel(op, reinterpret_cast<void (*)()>(function), Invoke<Result, P...>,
            parameters, sizeof...(P));
}

OPKIT_PRIVATE_COLD void AddSpec(Op& op, Role role, const char* text) {
  if (op.counts[role] == kMostSpecs) {
    op.problem = "it has over 32 inputs, outputs or attrs. Use a list.";
  } else {
    op.specs[role][op.counts[role]++].text = strdup(text);
  }
}

// `Tag` makes its functions those of one op.
template <typename Tag>
struct Site {
  OPKIT_PRIVATE_COLD static void* CreateKernel(void* construction) {
    return Create(op, construction);
  }
  OPKIT_PRIVATE_COLD static void Infer(void* context, void* status) {
    internal::Infer(op, context, status);
  }
  OPKIT_PRIVATE_COLD static Declaration Start(const char* name,
                                              const char* file, int line) {
    op.name = strdup(name), op.file = file, op.line = line;
    op.create = CreateKernel, op.infer = Infer;
    Declaration declaration;
    Access::OpOf(declaration) = &op;
    return declaration;
  }
  static inline Op op;
};

struct Declared {
  OPKIT_PRIVATE_COLD Declared(Declaration declaration) {
    Op& op = *Access::OpOf(declaration);
    try {
      Complete(op);
    } catch (...) {
      op.problem = Joined(op.file, ":", op.line, ": ", op.name, ": ",
                          Caught().message());
    }
    Op** last = &ops;
    while (*last) last = &(*last)->next;
    *last = &op;
    if (FindTensorFlow()) Register(op);
  }
};

}  // namespace internal

OPKIT_PRIVATE_COLD Declaration& Declaration::Input(const char* spec) {
  return AddSpec(*op_, internal::kInput, spec), *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::Output(const char* spec) {
  return AddSpec(*op_, internal::kOutput, spec), *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::Attr(const char* spec) {
  return AddSpec(*op_, internal::kAttr, spec), *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::Doc(const char* text) {
  return op_->doc = strdup(text), *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::Stateful() {
  return op_->is_stateful = true, *this;
}

OPKIT_PRIVATE_COLD Declaration& Declaration::InPlace(const char* input,
                                                     const char* output) {
  for (int i = 0; i < op_->counts[internal::kOutput]; ++i) {
    internal::Spec& spec = op_->specs[internal::kOutput][i];
    const char* text = spec.text;
    if (internal::Is(internal::Token(text), output))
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
  (internal::AddKernel(*op_, +kernels), ...);
  return *this;
}

}  // namespace opkit

#define OPKIT_PRIVATE_OP(name, number) OPKIT_PRIVATE_OP_AT(name, number)
#define OPKIT_PRIVATE_OP_AT(name, number)                              \
  namespace {                                                          \
  struct OpkitTag##number;                                             \
  }                                                                    \
  static const ::opkit::internal::Declared opkit_declared_##number =   \
      ::opkit::internal::Site<OpkitTag##number>::Start(name, __FILE__, \
                                                       __LINE__)

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_DECLARING_H_
