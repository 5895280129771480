// Makes a node of an op, given values for its attrs.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_NODES_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_NODES_H_

#include "opkit/private/matching.h"

namespace opkit::internal {

// Whether an attr's set allows a value. A set that names a family of types, or
// has an escape in a string, allows any.
OPKIT_PRIVATE_COLD bool IsChoice(const Spec& spec, const OpkitValue& value) {
  const char* text = spec.choices;
  for (Bytes item; (item = Item(text)).size && !Is(item, "}");) {
    if (Is(item, ",")) continue;
    if (spec.kind == kOpkitType) {
      if (!TypeNamed(item) || TypeNamed(item) == value.number) return true;
    } else if (std::memchr(item.data, '\\', item.size) ||
               (item.size == value.number + size_t{2} &&
                !std::memcmp(item.data + 1, value.data, value.number))) {
      return true;
    }
  }
  return false;
}

// Not every host checks attrs against their specs, and kernels rely on the
// specs.
OPKIT_PRIVATE_COLD OpkitAttr CheckedCopy(const Spec& spec, OpkitAttr attr,
                                         Arena& arena) {
  if (attr.count < 0) return attr;
  auto* values = static_cast<OpkitValue*>(
      arena.Copy(attr.values, attr.count * sizeof(OpkitValue)));
  bool fits = spec.is_list || attr.count == 1;
  for (int64_t i = 0; i < attr.count; ++i) {
    OpkitValue& value = values[i];
    if (spec.kind == kOpkitString)
      value.data = arena.Copy(value.data, value.number);
    if (spec.kind == kOpkitShape && value.number > 0)
      value.data = arena.Copy(value.data, value.number * sizeof(int64_t));
    fits &= !spec.choices || IsChoice(spec, value);
  }
  if (fits && spec.has_minimum)
    fits = (spec.is_list ? attr.count : values->number) >= spec.minimum;
  if (!fits) {
    Fail(Code::kInvalidArgument, spec.name, " has a value that \"", spec.text,
         "\" does not allow");
  }
  return {attr.count, values};
}

// Works out how long each list is, and then each tensor's type.
OPKIT_PRIVATE_COLD void LayOut(Node& node) {
  const OpkitOp& op = *node.op;
  int tensors = 0;
  for (int role = kOpkitInput; role <= kOpkitOutput; ++role) {
    node.inputs = node.starts[role][0] = tensors;
    for (int i = 0; i < op.counts[role]; ++i) {
      const OpkitSpec& spec = *op.specs[role][i];
      const int64_t count =
          spec.length_attr >= 0
              ? Known(node.attrs[spec.length_attr]).values->number
          : spec.is_list ? Known(node.attrs[spec.type_attr]).count
                         : 1;
      if (count < 0 || count > 1 << 24)
        Fail(Code::kInvalidArgument, spec.name, " cannot have length ", count);
      node.starts[role][i + 1] = tensors += static_cast<int>(count);
    }
  }
  node.outputs = tensors - node.inputs;
  // Each call reads all three, so they share a cache line where they can.
  auto* specs = static_cast<const OpkitSpec**>(node.arena.Take(
      tensors * (sizeof(void*) + sizeof(int32_t) + sizeof(OpkitDataType))));
  auto* types = reinterpret_cast<int32_t*>(specs + tensors);
  auto* dtypes = reinterpret_cast<OpkitDataType*>(types + tensors);
  node.specs = specs, node.types = types, node.dtypes = dtypes;
  for (int role = kOpkitInput, k = 0; role <= kOpkitOutput; ++role) {
    for (int i = 0; i < op.counts[role]; ++i) {
      const OpkitSpec& spec = *op.specs[role][i];
      for (int at = 0; k < node.starts[role][i + 1]; ++k) {
        specs[k] = &spec, types[k] = spec.type;
        if (!spec.type && node.attrs[spec.type_attr].count >= 0) {
          types[k] = static_cast<int32_t>(
              node.attrs[spec.type_attr].values[at].number);
          at += op.specs[kOpkitAttr][spec.type_attr]->is_list;
        }
        dtypes[k] =
            DataTypeOf(IsElement(static_cast<Type>(types[k])) ? types[k] : 0);
      }
    }
  }
}

OPKIT_PRIVATE_COLD void ChooseKernel(Node& node, int device) {
  const OpkitOp& op = *node.op;
  Message types;
  for (int k = 0; k < node.inputs + node.outputs; ++k) {
    const Type type = static_cast<Type>(node.types[k]);
    if (!IsElement(type)) {
      Fail(Code::kUnimplemented, node.specs[k]->name, " is of ", type,
           ", which needs a classic op");
    }
    types.Add(k ? ", " : "");
    types.Add(type);
  }
  for (Kernel* kernel = Own(op.kernels); kernel; kernel = Own(kernel->next)) {
    bool fits = kernel->device == device;
    for (int i = 0; i < op.counts[kOpkitAttr] && fits; ++i)
      fits = !kernel->types[i] ||
             kernel->types[i] == Known(node.attrs[i]).values->number;
    if (!fits || (kernel->gpu && !kernel->gpu->fits())) continue;
    node.kernel = kernel;
    if (kernel->state && !kernel->gpu)
      node.state = kernel->state->make(Access::AttrsOf(&node));
    return;
  }
  Fail(Code::kNotFound, op.name, " has no kernel for ", types.chars);
}

OPKIT_PRIVATE_COLD void DestroyNode(OpkitNode* node) {
  delete static_cast<Node*>(node);
}

OPKIT_PRIVATE_COLD OpkitNode* CreateNode(const OpkitOp* op, int32_t device,
                                         const OpkitAttr* attrs,
                                         OpkitHost* host) {
  Node* node = nullptr;
  try {
    if (op->problem) Fail(Code::kInternal, op->problem);
    node = new Node();
    node->size = sizeof(OpkitNode), node->op = op;
    for (int i = 0; i < op->counts[kOpkitAttr]; ++i) {
      node->attrs[i] = CheckedCopy(node->own_op().own_specs[kOpkitAttr][i],
                                   attrs[i], node->arena);
    }
    LayOut(*node);
    if (device != kOpkitShapesOnly) ChooseKernel(*node, device);
    return node;
  } catch (const NotKnown&) {
    if (device != kOpkitShapesOnly) Report(host);
  } catch (...) {
    Report(host);
  }
  DestroyNode(node);
  return nullptr;
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_NODES_H_
