// Reads an op's specs, and pairs them with its kernels' parameters. It reads
// only what a call needs: TensorFlow and tf_opkit judge the rest of a spec.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_MATCHING_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_MATCHING_H_

#include "opkit/private/attrs.h"

namespace opkit::internal {

// Takes the next word, or other character, from a text.
OPKIT_PRIVATE_COLD Bytes Token(const char*& text) {
  text += std::strspn(text, " \t\r\n");
  const size_t letters = std::strspn(
      text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
  const Bytes token = {text, letters ? letters : *text != 0};
  text += token.size;
  return token;
}

OPKIT_PRIVATE_COLD bool Is(Bytes token, const char* word) {
  return token.size == std::strlen(word) &&
         !std::memcmp(token.data, word, token.size);
}

[[noreturn]] OPKIT_PRIVATE_COLD void Refuse(const Spec& spec, const char* why) {
  Fail(Code::kInvalidArgument, "\"", spec.text, "\" ", why);
}

// Returns what follows the colon.
OPKIT_PRIVATE_COLD const char* ReadName(Spec& spec) {
  const char* text = spec.text;
  spec.name = Token(text);
  if (!Is(Token(text), ":")) Refuse(spec, "must be \"name: type\".");
  return text;
}

OPKIT_PRIVATE_COLD void ReadAttr(Spec& spec) {
  const char* text = ReadName(spec);
  Bytes word = Token(text);
  if ((spec.is_list = Is(word, "list"))) Token(text), word = Token(text);
  if (Is(word, "tensor") || Is(word, "func"))
    Refuse(spec, "needs a classic op. A tensor could be an input.");
  spec.kind = kType;  // As numbertype and {float, double} are.
  for (int kind = kText; kind <= kShape; ++kind)
    if (Is(word, kKindNames[kind])) spec.kind = kind;
  if (Is(word, "{") && std::strchr("'\"", *Token(text).data)) spec.kind = kText;
}

OPKIT_PRIVATE_COLD void ReadTensor(Op& op, Spec& spec) {
  const char* text = ReadName(spec);
  Bytes word = Token(text);
  spec.count_attr = spec.shared_input = -1;
  if ((spec.is_list = Is(Token(text), "*"))) {
    spec.count_attr = IndexOf(op, kAttr, word);
    Spec* count = op.specs[kAttr] + (spec.count_attr < 0 ? 0 : spec.count_attr);
    if (spec.count_attr < 0 || count->kind != kInt || count->is_list)
      Refuse(spec, "needs an int attr for its length.");
    count->is_named = true;
    word = Token(text);
  }
  if (Is(word, "Ref") || Is(word, "resource") || Is(word, "variant"))
    Refuse(spec,
           "needs a classic op, as variables, resources and datasets do.");
  for (int type = 1; type < kTypes; ++type)
    if (Is(word, kTypeNames[type])) spec.type = static_cast<Type>(type);
  if (Is(word, "float")) spec.type = Type::kFloat32;
  if (Is(word, "double")) spec.type = Type::kFloat64;
  if (Is(word, "half")) spec.type = Type::kFloat16;
  spec.type_attr = spec.type == Type::kAny ? IndexOf(op, kAttr, word) : -1;
  if (spec.type != Type::kAny) return;
  if (spec.type_attr < 0 || op.specs[kAttr][spec.type_attr].kind != kType)
    Refuse(spec, "names neither an element type of op.h nor a type attr.");
  op.specs[kAttr][spec.type_attr].is_named = true;
  spec.is_list |= op.specs[kAttr][spec.type_attr].is_list;
}

// Says how a parameter differs from its spec, or returns null.
OPKIT_PRIVATE_COLD const char* Misfit(Op& op, Kernel& kernel,
                                      const Parameter& parameter, Spec& spec) {
  if (parameter.is_list != spec.is_list)
    return spec.is_list ? "needs a list" : "is no list";
  if (parameter.role == kAttr)
    return parameter.type == spec.kind ? nullptr : "has another type";
  if (&kernel == op.kernels)
    spec.rank = parameter.rank, spec.is_dynamic = parameter.is_dynamic;
  if (spec.rank != parameter.rank || spec.is_dynamic != parameter.is_dynamic)
    return "has another rank, or kind of output, in kernel 1";
  if (parameter.role == kOutput && !spec.is_dynamic && !op.rule &&
      !op.rule_with_status)
    return "needs a .Shape() rule, or a DynamicOutput";
  const Type type = static_cast<Type>(parameter.type);
  if (type == Type::kAny) return nullptr;
  if (spec.type_attr < 0)
    return type == spec.type ? nullptr : "has another type";
  if (op.specs[kAttr][spec.type_attr].is_list)
    return "has several types, and needs void as its element";
  Type& bound = kernel.types[spec.type_attr];
  if (bound == Type::kAny) bound = type;
  return bound == type ? nullptr : "has another type in an earlier parameter";
}

OPKIT_PRIVATE_COLD void Match(Op& op, Kernel& kernel, int number) {
  int next[3] = {};
  Message said;
  said.Print("kernel %d", number);
  for (int i = 0;; ++i) {
    while (next[kAttr] < op.counts[kAttr] &&
           op.specs[kAttr][next[kAttr]].is_named)
      ++next[kAttr];
    if (i == kernel.parameter_count) break;
    Parameter& parameter = kernel.parameters[i];
    const Role role = parameter.role;
    if (role == kState) {
      if (kernel.state)
        Fail(Code::kInvalidArgument, said.chars, " has two States.");
      kernel.state = &parameter;
      op.is_stateful |= parameter.is_mutable;
    }
    if (role > kAttr) continue;
    const bool is_extra = (parameter.index = next[role]++) == op.counts[role];
    Spec* spec = op.specs[role] + parameter.index;
    const char* misfit = is_extra ? "" : Misfit(op, kernel, parameter, *spec);
    if (!misfit) continue;
    said.Print(" has as parameter %d an ", i + 1);
    said.Add(kRoleNames[role]);
    said.Add(parameter.is_list ? " list of " : " of ");
    said.Add(role == kAttr ? +kKindNames[parameter.type]
                           : +kTypeNames[parameter.type]);
    if (is_extra) {
      Fail(Code::kInvalidArgument, said.chars, ", but the op has no more ",
           kRoleNames[role], "s that take a parameter.");
    }
    Fail(Code::kInvalidArgument, said.chars, ", but \"", spec->text, "\" ",
         misfit, ".");
  }
  for (int role = kInput; role <= kAttr; ++role) {
    if (next[role] < op.counts[role]) {
      Fail(Code::kInvalidArgument, said.chars, " has no parameter for \"",
           op.specs[role][next[role]].text, "\", an ", kRoleNames[role], ".");
    }
  }
}

// Completes an op whose declaration has ended, or throws what is wrong with
// that.
OPKIT_PRIVATE_COLD void Complete(Op& op) {
  if (op.problem) Fail(Code::kInvalidArgument, op.problem);
  if (std::strlen(op.name) > 100)
    Fail(Code::kInvalidArgument, "its name has over 100 letters.");
  for (int i = 0; i < op.counts[kAttr]; ++i) ReadAttr(op.specs[kAttr][i]);
  for (int role = kInput; role <= kOutput; ++role) {
    for (int i = 0; i < op.counts[role]; ++i) {
      Spec& spec = op.specs[role][i];
      ReadTensor(op, spec);
      if (!spec.shares) continue;
      spec.shared_input =
          IndexOf(op, kInput, {spec.shares, std::strlen(spec.shares)});
      const Spec* input = op.specs[kInput] + spec.shared_input;
      if (spec.shared_input < 0 || input->type != spec.type ||
          input->type_attr != spec.type_attr ||
          input->count_attr != spec.count_attr)
        Refuse(spec,
               "is InPlace(), and so needs an input that is declared alike.");
    }
  }
  if (!op.kernels) Fail(Code::kInvalidArgument, "it needs .Kernels().");
  int number = 0;
  for (Kernel* kernel = op.kernels; kernel; kernel = kernel->next)
    Match(op, *kernel, ++number);
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_MATCHING_H_
