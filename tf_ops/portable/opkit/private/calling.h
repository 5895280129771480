// Runs a shape rule and a kernel, for any host.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_CALLING_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_CALLING_H_

#include <sys/mman.h>

#include "opkit/private/attrs.h"

namespace opkit {
namespace internal {

// Works out how long each list is.
OPKIT_PRIVATE_COLD void LayOut(Node& node) {
  for (int role = kInput; role <= kOutput; ++role) {
    node.inputs = node.starts[role][0] = node.tensors;
    for (int i = 0; i < node.op->counts[role]; ++i) {
      const Spec& spec = node.op->specs[role][i];
      int64_t count = !spec.is_list;
      if (spec.count_attr >= 0) {
        count = ValueIn(node.attrs[spec.count_attr], kInt).number;
      } else if (spec.is_list) {
        Fields list = ListIn(node.attrs[spec.type_attr], kType);
        while (NextInList(list, kType)) ++count;
      }
      if (count < 0 || count > 1 << 24)
        Fail(Code::kInvalidArgument, spec.name, " cannot have length ", count);
      node.starts[role][i + 1] = node.tensors += static_cast<int>(count);
    }
  }
}

// The type of the tensor at a position in an input or an output.
OPKIT_PRIVATE_COLD Type TypeAt(const Node& node, const Spec& spec,
                               int position) {
  if (spec.type_attr < 0) return spec.type;
  const Bytes attr = node.attrs[spec.type_attr];
  if (!node.op->specs[kAttr][spec.type_attr].is_list)
    return static_cast<Type>(ValueIn(attr, kType).number);
  Fields list = ListIn(attr, kType);
  for (int i = 0; i <= position; ++i) NextInList(list, kType);
  return static_cast<Type>(list.number);
}

// Gets a node ready to be called. `node_def` must outlive it.
OPKIT_PRIVATE_COLD void Prepare(Node& node, Bytes node_def) {
  const Op& op = *node.op;
  if (op.problem) Fail(Code::kInternal, op.problem);
  for (Fields entries(node_def); entries.Find(5);) {
    Fields key(entries.bytes), value(entries.bytes);
    const int index = key.Find(1) ? IndexOf(op, kAttr, key.bytes) : -1;
    if (index >= 0 && value.Find(2)) node.attrs[index] = value.bytes;
  }
  LayOut(node);
  node.types = static_cast<Type*>(Zeros(node.tensors, sizeof(Type)));
  Message types;
  for (int role = kInput; role <= kOutput; ++role) {
    for (int i = 0; i < op.counts[role]; ++i) {
      const Spec& spec = op.specs[role][i];
      for (int first = node.starts[role][i], k = first;
           k < node.starts[role][i + 1]; ++k) {
        if (!IsElement(node.types[k] = TypeAt(node, spec, k - first))) {
          Fail(Code::kUnimplemented, spec.name, " is of ", node.types[k],
               ", which needs a classic op");
        }
        types.Add(k ? ", " : "");
        types.Add(node.types[k]);
      }
    }
  }
  for (node.kernel = op.kernels; node.kernel; node.kernel = node.kernel->next) {
    bool fits = true;
    for (int i = 0; i < op.counts[kAttr]; ++i) {
      const int type = static_cast<int>(node.kernel->types[i]);
      fits = fits && (!type || type == ValueIn(node.attrs[i], kType).number);
    }
    if (fits) break;
  }
  if (!node.kernel)
    Fail(Code::kNotFound, op.name, " has no kernel for ", types.chars);
  if (node.kernel->state)
    node.state = node.kernel->state->make(Access::AttrsOf(&node));
}

struct Temporary {
  Buffer buffer;
  Temporary* next;
};

struct Call {
  explicit Call(Node& of) : node(of), buffers(room) {
    if (node.tensors > kRoom)
      buffers = static_cast<Buffer*>(Zeros(node.tensors, sizeof(Buffer)));
    for (int role = kInput, k = 0; role <= kOutput; ++role) {
      for (int i = 0; i < node.op->counts[role]; ++i) {
        for (; k < node.starts[role][i + 1]; ++k) {
          buffers[k].spec = &node.op->specs[role][i];
          buffers[k].type = node.types ? node.types[k] : Type::kAny;
          buffers[k].data = nullptr, buffers[k].size = -1;
          Access::Rank(buffers[k].shape) = kAnyRank;
        }
      }
    }
  }
  Call(const Call&) = delete;
  ~Call() {
    if (buffers != room || temporaries) Free();
  }
  OPKIT_PRIVATE_COLD void Free() {
    if (buffers != room) std::free(buffers);
    while (temporaries)
      std::free(std::exchange(temporaries, temporaries->next));
  }

  Node& node;
  Buffer* buffers;  // The inputs, and then the outputs.
  Temporary* temporaries = nullptr;
  bool is_in_place = false;

  void* host = nullptr;
  // Gives an output its data. It may take that of the input `shared`, if not
  // -1.
  void (*allocate)(Call&, int index, int shared) = nullptr;
  Pool (*pool)(void* host) = nullptr;

  static constexpr int kRoom = 8;
  Buffer room[kRoom];
};

// In a new buffer this large, page faults can cost more than the kernel's work.
constexpr size_t kHugeBytes = 32 << 20;

OPKIT_PRIVATE_COLD void AdviseHugePages(void* data, size_t bytes) {
  constexpr uintptr_t kPage = 2 << 20;
  const uintptr_t address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (address + kPage - 1) / kPage * kPage;
  if (bytes >= kHugeBytes) {
    madvise(reinterpret_cast<void*>(begin),
            (address + bytes) / kPage * kPage - begin, MADV_HUGEPAGE);
  }
}

// Sets the outputs' shapes from the inputs'.
OPKIT_PRIVATE_SHARED void ApplyRule(Call& call) {
  const Op& op = *call.node.op;
  for (int i = 0; i < call.node.tensors; ++i) {
    Buffer& buffer = call.buffers[i];
    Constrain(buffer.shape, *buffer.spec, buffer.spec->rank);
  }
  Shapes shapes = Access::Over<Shapes>(&call.node, &call);
  if (op.rule) op.rule(shapes);
  if (op.rule_with_status) {
    const Status status = op.rule_with_status(shapes);
    if (!status.ok()) Fail(status.code(), status.message());
  }
}

inline int64_t WholeSize(const Buffer& buffer) {
  const int64_t size = CheckedSize(buffer.shape, *buffer.spec);
  if (size < 0) {
    Fail(Code::kInternal, buffer.spec->name,
         " needs a whole shape, or to be a DynamicOutput, but has ",
         buffer.shape);
  }
  return size;
}

OPKIT_PRIVATE_SHARED void Allocate(Call& call, int index) {
  Buffer& buffer = call.buffers[index];
  const Spec& spec = *buffer.spec;
  const int64_t size = WholeSize(buffer);
  int shared = spec.shared_input;
  if (shared >= 0) {
    const int* starts = call.node.starts[kOutput];
    const int position = index - starts[&spec - call.node.op->specs[kOutput]];
    shared = call.node.starts[kInput][shared] + position;
  }
  call.allocate(call, index, shared);
  buffer.size = size;
}

// Runs a call whose inputs are set.
OPKIT_PRIVATE_SHARED Status Run(Call& call) {
  Node& node = call.node;
  ApplyRule(call);
  for (int i = node.inputs; i < node.tensors; ++i)
    if (!call.buffers[i].spec->is_dynamic) Allocate(call, i);
  struct Turn {
    ~Turn() {
      if (mutex) pthread_mutex_unlock(mutex);
    }
    pthread_mutex_t* mutex;
  } turn = {node.state && node.kernel->state->is_mutable ? &node.turn
                                                         : nullptr};
  if (turn.mutex) pthread_mutex_lock(turn.mutex);
  Status status = node.kernel->invoke(*node.kernel, call);
  for (int i = node.inputs; i < node.tensors && status.ok(); ++i) {
    if (call.buffers[i].size < 0)
      Fail(Code::kInternal, call.buffers[i].spec->name, " was never allocated");
  }
  return status;
}

inline void CheckIndex(int index, int count, const char* what) {
  if (index < 0 || index >= count)
    Fail(Code::kInvalidArgument, what, " has no index ", index);
}

// Narrows what is known of an output's shape.
OPKIT_PRIVATE_SHARED void SetShape(Buffer& buffer, const Shape& shape) {
  CheckedSize(shape, *buffer.spec);
  const Shape before = buffer.shape;
  if (!MergeInto(buffer.shape, shape)) {
    Fail(Code::kInvalidArgument, buffer.spec->name,
         " cannot have both shapes, ", before, " and ", shape);
  }
}

}  // namespace internal

inline int Shapes::inputs() const { return call_->node.inputs; }
inline int Shapes::outputs() const { return call_->node.tensors - inputs(); }

inline Shape Shapes::Input(int index) const {
  internal::CheckIndex(index, inputs(), "Shapes::Input");
  return call_->buffers[index].shape;
}

inline void Shapes::SetOutput(int index, const Shape& shape) {
  internal::CheckIndex(index, outputs(), "Shapes::SetOutput");
  internal::SetShape(call_->buffers[inputs() + index], shape);
}

inline void SameAsInput(Shapes& shapes) {
  for (int i = 0; i < shapes.outputs(); ++i)
    shapes.SetOutput(i, shapes.Input(0));
}

inline void Elementwise(Shapes& shapes) {
  Shape shape = shapes.Input(0);
  for (int i = 1; i < shapes.inputs(); ++i)
    shape = Merge(shape, shapes.Input(i));
  for (int i = 0; i < shapes.outputs(); ++i) shapes.SetOutput(i, shape);
}

}  // namespace opkit

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_CALLING_H_
