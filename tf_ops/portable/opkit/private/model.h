// What a library knows of an op, of one node of it, and of one call.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_MODEL_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_MODEL_H_

#include <pthread.h>

#include "opkit/private/system.h"

namespace opkit::internal {

struct Bytes {
  const char* data;
  size_t size;
};

// After the table's roles.
enum { kContextRole = kOpkitAttr + 1, kStateRole };
OPKIT_PRIVATE_VARIABLE constexpr char kRoleNames[][7] = {"input", "output",
                                                         "attr"};
OPKIT_PRIVATE_VARIABLE constexpr char kKindNames[][7] = {
    "", "", "string", "int", "float", "bool", "type", "shape"};

struct Spec : OpkitSpec {
  // Of an attr:
  const char* choices;  // Where its set starts in `text`, or null.
  int64_t minimum;
  bool has_minimum;
  // Of an output:
  const char* shares;  // The name of an input whose memory it may take.
  int shared_input;    // Or -1.
};

struct Parameter {
  int role;
  int type;  // A Type, or an attr's kind.
  int rank;
  bool is_list, is_dynamic;
  bool is_mutable;  // Of a state, as the functions below are.
  void* (*make)(const Attrs&);
  void (*destroy)(void*);
  int index;  // Among the op's specs of its role.
};

// The functions that need CUDA's runtime. See cuda.h.
struct Gpu {
  bool (*fits)();  // Whether the GPU can run the kernels. Prints why not.
  const char* (*take_error)();
};

struct Kernel : OpkitKernel {
  Status (*invoke)(const Kernel&, Call&);
  Parameter* bindings;
  const Parameter* state;
  const Gpu* gpu;
  int32_t own_types[kOpkitMaxSpecs];
};

struct Op : OpkitOp {
  const char* file;
  int line;
  Spec own_specs[3][kOpkitMaxSpecs];
  const OpkitSpec* listed_specs[3][kOpkitMaxSpecs];
  void (*rule)(Shapes&);
  Status (*rule_with_status)(Shapes&);
  // Null unless it is Batched(). See batches.h.
  void (*complete_batch)(Op&);
  void (*merge_outputs)(Call&);
  void (*merged_rule)(Shapes&);
  Status (*merged_rule_with_status)(Shapes&);
  // TensorFlow gives its callbacks no argument of ours, so each op has its own.
  void* (*create[2])(void* construction);  // For the CPU, and for a GPU.
  void (*infer)(void* context, void* status);
};

// The table has const pointers to kernels that this library owns.
inline Kernel* Own(const OpkitKernel* kernel) {
  return static_cast<Kernel*>(const_cast<OpkitKernel*>(kernel));
}

// Memory that is freed all at once. Safe from several threads.
struct Arena {
  Arena() = default;
  Arena(const Arena&) = delete;
  ~Arena() {
    if (last) Free();
  }
  OPKIT_PRIVATE_COLD void Free() {
    while (last) FreeAligned(std::exchange(last, *static_cast<void**>(last)));
  }
  // Returns memory that is not initialised.
  OPKIT_PRIVATE_COLD void* Take(size_t bytes) {
    constexpr size_t kAlignment = 64;
    void* made = TakeAligned(kAlignment, kAlignment + bytes);
    if (!made) throw std::bad_alloc();
    *static_cast<void**>(made) =
        __atomic_exchange_n(&last, made, __ATOMIC_ACQ_REL);
    return static_cast<char*>(made) + kAlignment;
  }
  OPKIT_PRIVATE_COLD void* Copy(const void* data, size_t bytes) {
    return bytes ? std::memcpy(Take(bytes), data, bytes) : Take(0);
  }

  void* last = nullptr;
};

struct Node : OpkitNode {
  OPKIT_PRIVATE_COLD ~Node() {
    if (state) kernel->state->destroy(state);
    pthread_mutex_destroy(&turn);
  }
  const Op& own_op() const { return *static_cast<const Op*>(op); }

  OpkitAttr attrs[kOpkitMaxSpecs];
  // The index of each input's and output's first tensor, and then the end.
  int starts[2][kOpkitMaxSpecs + 1];
  const Kernel* kernel;  // Null if it only infers shapes.
  void* state;
  pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
  Arena arena;
};

struct Buffer {
  Shape shape;
  void* data;
  int64_t size;  // Or -1, until it is allocated.
  Type type;
  const Spec* spec;
};

// Thrown to end a shape rule that needs what a graph does not know.
struct NotKnown {};

struct Access {
  static int& Rank(Shape& shape) { return shape.rank_; }
  static int Rank(const Shape& shape) { return shape.rank_; }
  static int64_t* Dims(Shape& shape) { return shape.dims_; }
  static const int64_t* Dims(const Shape& shape) { return shape.dims_; }
  static int64_t Bits(Dim dim) { return dim.value_; }

  static Attrs AttrsOf(Node* node) {
    Attrs attrs;
    attrs.node_ = node;
    return attrs;
  }
  template <typename ShapesOrContext>
  static ShapesOrContext Over(Node* node, Call* call) {
    ShapesOrContext view;
    view.node_ = node, view.call_ = call;
    return view;
  }
  template <typename View>
  static View TensorOf(const Buffer& buffer) {
    View view;
    view.data_ = static_cast<decltype(view.data_)>(buffer.data);
    view.size_ = buffer.size, view.buffer_ = &buffer;
    view.rank_ = buffer.shape.rank_;
    std::memcpy(view.dims_, buffer.shape.dims_, sizeof view.dims_);
    return view;
  }
  template <typename View>
  static View DynamicOutputOf(Call* call, int index) {
    View view;
    view.call_ = call, view.index_ = index;
    return view;
  }
  template <typename View>
  static View ListOf(Call* call, int first, int size) {
    View view;
    view.call_ = call, view.first_ = first, view.size_ = size;
    return view;
  }
  template <typename S>
  static State<S> StateOf(void* state) {
    State<S> view;
    view.state_ = static_cast<S*>(state);
    return view;
  }
  static Call& CallOf(Shapes& shapes) { return *shapes.call_; }
  static Op*& OpOf(Declaration& declaration) { return declaration.op_; }
};

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_MODEL_H_
