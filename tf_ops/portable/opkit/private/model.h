// What a library knows of an op, of one node of it, and of one call.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_MODEL_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_MODEL_H_

#include <pthread.h>

#include "opkit/private/abi.h"

namespace opkit::internal {

constexpr int kMostSpecs = 32;

struct Bytes {
  const char* data;
  size_t size;
};

enum Role { kInput, kOutput, kAttr, kContext, kState };
OPKIT_PRIVATE_VARIABLE constexpr char kRoleNames[][7] = {"input", "output",
                                                         "attr"};

// Each is its field's number, in AttrValue and in ListValue.
enum Kind { kText = 2, kInt, kFloat, kBool, kType, kShape };
OPKIT_PRIVATE_VARIABLE constexpr char kKindNames[][7] = {
    "", "", "string", "int", "float", "bool", "type", "shape"};

struct Spec {
  const char* text;
  Bytes name;
  bool is_list;
  // Of an attr:
  int kind;
  bool is_named;  // By an input or an output.
  // Of an input or an output:
  Type type;
  int type_attr, count_attr;  // Or -1.
  int rank;
  bool is_dynamic;
  const char* shares;  // The name of an input whose memory it may take.
  int shared_input;    // Or -1.
};

struct Parameter {
  Role role;
  int type;  // A Type, or an attr's Kind.
  int rank;
  bool is_list, is_dynamic;
  bool is_mutable;  // Of a state, as the functions below are.
  void* (*make)(const Attrs&);
  void (*destroy)(void*);
  int index;  // Among the op's specs of its role.
};

struct Kernel {
  void (*function)();
  Status (*invoke)(const Kernel&, Call&);
  Parameter* parameters;
  int parameter_count;
  const Parameter* state;
  Type types[kMostSpecs];  // What each attr must be.
  Kernel* next;
};

struct Op {
  const char *name, *file, *doc;
  int line;
  Spec specs[3][kMostSpecs];  // By role.
  int counts[3];
  Kernel* kernels;
  void (*rule)(Shapes&);
  Status (*rule_with_status)(Shapes&);
  bool is_stateful, is_elementwise;
  const char* problem;  // With its declaration.
  // TensorFlow gives its callbacks no argument of ours, so each op has its own.
  void* (*create)(void* construction);
  void (*infer)(void* context, void* status);
  Op* next;
};
OPKIT_PRIVATE_VARIABLE Op* ops;

// An op with values for its attrs.
struct Node {
  OPKIT_PRIVATE_COLD ~Node() {
    if (state) kernel->state->destroy(state);
    std::free(node_def), std::free(types);
  }

  const Op* op;
  char* node_def = nullptr;
  Bytes attrs[kMostSpecs] = {};  // Each a serialized AttrValue, or null.
  // The index of each input's and output's first tensor, and that past the
  // last.
  int starts[2][kMostSpecs + 1] = {};
  int inputs = 0, tensors = 0;
  Type* types = nullptr;  // Of each tensor.
  const Kernel* kernel = nullptr;
  void* state = nullptr;
  pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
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
  static Op*& OpOf(Declaration& declaration) { return declaration.op_; }
};

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_MODEL_H_
