// Reads an op's specs, and pairs them with its kernels' parameters. It does not
// read defaults, and is lenient: the build checks the rest of a spec.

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

[[noreturn]] OPKIT_PRIVATE_COLD void Refuse(const Spec& spec, const char* why) {
  Fail(Code::kInvalidArgument, "\"", spec.text, "\" ", why);
}

// Returns what follows the colon.
OPKIT_PRIVATE_COLD const char* AfterName(const Spec& spec) {
  const char* text = spec.text;
  Token(text);
  if (!Is(Token(text), ":")) Refuse(spec, "must be \"name: type\".");
  return text;
}

// Takes the next word, quoted text or other character.
OPKIT_PRIVATE_COLD Bytes Item(const char*& text) {
  const Bytes token = Token(text);
  const char quote = *token.data;
  if (quote != '\'' && quote != '"') return token;
  while (*text && *text != quote) text += *text == '\\' && text[1] ? 2 : 1;
  text += *text != 0;
  return {token.data, static_cast<size_t>(text - token.data)};
}

// Not strtol, which would tie a library to the glibc that built it.
OPKIT_PRIVATE_COLD int64_t Integer(const char*& text) {
  Bytes digits = Token(text);
  const bool is_negative = Is(digits, "-");
  if (is_negative) digits = Token(text);
  uint64_t value = 0;
  for (size_t i = 0; i < digits.size; ++i)
    value = 10 * value + digits.data[i] - '0';
  return static_cast<int64_t>(is_negative ? -value : value);
}

OPKIT_PRIVATE_COLD int TypeNamed(Bytes word) {
  for (int type = 1; type < kTypes; ++type)
    if (Is(word, kTypeNames[type])) return type;
  return static_cast<int>(Is(word, "float")    ? Type::kFloat32
                          : Is(word, "double") ? Type::kFloat64
                          : Is(word, "half")   ? Type::kFloat16
                                               : Type::kAny);
}

OPKIT_PRIVATE_COLD void ReadAttr(Spec& spec) {
  const char* text = AfterName(spec);
  Bytes word = Token(text);
  if ((spec.is_list = Is(word, "list"))) Token(text), word = Token(text);
  if (Is(word, "tensor") || Is(word, "func"))
    Refuse(spec, "needs a classic op. A tensor could be an input.");
  spec.kind = kOpkitType;  // As numbertype and {float, double} are.
  for (int kind = kOpkitString; kind <= kOpkitShape; ++kind)
    if (Is(word, kKindNames[kind])) spec.kind = kind;
  if (Is(word, "{")) {
    spec.choices = text;
    if (std::strchr("'\"", *Item(text).data)) spec.kind = kOpkitString;
  }
  while (!spec.default_text && (word = Item(text)).size) {
    if (Is(word, "=")) spec.default_text = text + std::strspn(text, " ");
    if (!Is(word, ">")) continue;
    Token(text);
    spec.has_minimum = true, spec.minimum = Integer(text);
  }
}

OPKIT_PRIVATE_COLD Spec& Imply(Op& op, int attr, bool is_length) {
  Spec& spec = op.own_specs[kOpkitAttr][attr];
  if (is_length && !spec.has_minimum) spec.has_minimum = true, spec.minimum = 1;
  spec.is_implied = true;
  return spec;
}

OPKIT_PRIVATE_COLD void ReadTensor(Op& op, Spec& spec) {
  const char* text = AfterName(spec);
  const Spec* attrs = op.own_specs[kOpkitAttr];
  Bytes word = Token(text);
  if ((spec.is_list = Is(Token(text), "*"))) {
    const int attr = spec.length_attr = IndexOf(op, kOpkitAttr, word);
    if (attr < 0 || attrs[attr].kind != kOpkitInt || attrs[attr].is_list)
      Refuse(spec, "needs an int attr for its length.");
    Imply(op, attr, true);
    word = Token(text);
  }
  if (Is(word, "Ref") || Is(word, "resource") || Is(word, "variant"))
    Refuse(spec,
           "needs a classic op, as variables, resources and datasets do.");
  if ((spec.type = TypeNamed(word))) return;
  const int attr = spec.type_attr = IndexOf(op, kOpkitAttr, word);
  if (attr < 0 || attrs[attr].kind != kOpkitType)
    Refuse(spec, "names neither an element type of op.h nor a type attr.");
  spec.is_list |= Imply(op, attr, attrs[attr].is_list).is_list;
}

// Says how a parameter differs from its spec, or returns null.
OPKIT_PRIVATE_COLD const char* Misfit(Op& op, Kernel& kernel,
                                      const Parameter& parameter, Spec& spec) {
  if (parameter.is_list != spec.is_list)
    return spec.is_list ? "needs a list" : "is no list";
  if (parameter.role == kOpkitAttr)
    return parameter.type == spec.kind ? nullptr : "has another type";
  if (&kernel == op.kernels)
    spec.rank = parameter.rank, spec.is_dynamic = parameter.is_dynamic;
  if (spec.rank != parameter.rank || spec.is_dynamic != parameter.is_dynamic)
    return "has another rank, or kind of output, in kernel 1";
  if (parameter.role == kOpkitOutput && !spec.is_dynamic && !op.rule &&
      !op.rule_with_status)
    return "needs a .Shape() rule, or a DynamicOutput";
  const Type declared = static_cast<Type>(spec.type);
  if (spec.is_constant &&
      (spec.is_list || spec.rank < 0 || spec.rank > 1 ||
       (declared != Type::kInt32 && declared != Type::kInt64)))
    return "is constant, so it must be an int32 or int64 Input of rank 0 or 1";
  const int type = parameter.type;
  if (!type) return nullptr;
  if (kernel.gpu && static_cast<Type>(type) == Type::kString)
    return "cannot be on a GPU";
  if (spec.type_attr < 0)
    return type == spec.type ? nullptr : "has another type";
  if (op.own_specs[kOpkitAttr][spec.type_attr].is_list)
    return "has several types, and needs void as its element";
  int32_t& bound = kernel.own_types[spec.type_attr];
  if (!bound) bound = type;
  return bound == type ? nullptr : "has another type in an earlier parameter";
}

OPKIT_PRIVATE_COLD void Match(Op& op, Kernel& kernel, int number) {
  auto* given = new const OpkitSpec*[kernel.parameter_count + 1]();
  kernel.parameters = given, kernel.types = kernel.own_types;
  int next[3] = {};
  Message said;
  said.Print("kernel %d", number);
  for (int i = 0;; ++i) {
    while (next[kOpkitAttr] < op.counts[kOpkitAttr] &&
           op.own_specs[kOpkitAttr][next[kOpkitAttr]].is_implied)
      ++next[kOpkitAttr];
    if (i == kernel.parameter_count) break;
    Parameter& parameter = kernel.bindings[i];
    const int role = parameter.role;
    if (role == kStateRole) {
      if (kernel.state)
        Fail(Code::kInvalidArgument, said.chars, " has two States.");
      kernel.state = &parameter;
      op.is_stateful |= parameter.is_mutable;
    }
    if (role > kOpkitAttr) continue;
    const bool is_extra = (parameter.index = next[role]++) == op.counts[role];
    Spec* spec = op.own_specs[role] + parameter.index;
    const char* misfit = is_extra ? "" : Misfit(op, kernel, parameter, *spec);
    given[i] = spec;
    if (!misfit) continue;
    said.Print(" has as parameter %d an ", i + 1);
    said.Add(kRoleNames[role]);
    said.Add(parameter.is_list ? " list of " : " of ");
    said.Add(role == kOpkitAttr ? +kKindNames[parameter.type]
                                : +kTypeNames[parameter.type]);
    if (is_extra) {
      Fail(Code::kInvalidArgument, said.chars, ", but the op has no more ",
           kRoleNames[role], "s that take a parameter.");
    }
    Fail(Code::kInvalidArgument, said.chars, ", but \"", spec->text, "\" ",
         misfit, ".");
  }
  for (int role = kOpkitInput; role <= kOpkitAttr; ++role) {
    if (next[role] < op.counts[role]) {
      Fail(Code::kInvalidArgument, said.chars, " has no parameter for \"",
           op.own_specs[role][next[role]].text, "\", an ", kRoleNames[role],
           ".");
    }
  }
}

// Completes an op whose declaration has ended, or throws if it has a mistake.
OPKIT_PRIVATE_COLD void Complete(Op& op) {
  if (op.problem) Fail(Code::kInvalidArgument, op.problem);
  if (std::strlen(op.name) > 100)
    Fail(Code::kInvalidArgument, "its name has over 100 letters.");
  for (int i = 0; i < op.counts[kOpkitAttr]; ++i)
    ReadAttr(op.own_specs[kOpkitAttr][i]);
  for (int role = kOpkitInput; role <= kOpkitOutput; ++role) {
    for (int i = 0; i < op.counts[role]; ++i) {
      Spec& spec = op.own_specs[role][i];
      ReadTensor(op, spec);
      if (!spec.shares) continue;
      spec.shared_input =
          IndexOf(op, kOpkitInput, {spec.shares, std::strlen(spec.shares)});
      const Spec* input = op.own_specs[kOpkitInput] + spec.shared_input;
      if (spec.shared_input < 0 || input->type != spec.type ||
          input->type_attr != spec.type_attr ||
          input->length_attr != spec.length_attr)
        Refuse(spec,
               "is InPlace(), and so needs an input that is declared alike.");
    }
  }
  int number = 0;
  bool has_cpu = false;
  for (Kernel* kernel = Own(op.kernels); kernel; kernel = Own(kernel->next))
    Match(op, *kernel, ++number), has_cpu |= !kernel->gpu;
  if (!has_cpu) Fail(Code::kInvalidArgument, "it needs .Kernels().");
  for (int role = kOpkitInput; role <= kOpkitOutput; ++role) {
    for (int i = 0; i < op.counts[role]; ++i)
      op.is_elementwise &= op.own_specs[role][i].rank == kAnyRank;
  }
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_MATCHING_H_
