// The C table, by which every host runs a portable library's ops. It is for
// those who write an adapter. To write an op, see op.h.
//
// Libraries that have shipped depend on all of it. A struct that starts with
// its size may gain fields at its end; any other change needs a new version.
//
// A library registers its ops with any TensorFlow in the process as it loads,
// unless its file's name ends in OPKIT_WITHOUT_TENSORFLOW. So another host
// loads a copy of that name, and leaves the file itself to TensorFlow.

#ifndef TF_OPS_PORTABLE_OPKIT_ABI_H_
#define TF_OPS_PORTABLE_OPKIT_ABI_H_

#include <stddef.h>
#include <stdint.h>

#define OPKIT_TABLE_VERSION 1
#define OPKIT_WITHOUT_TENSORFLOW ".no-tensorflow"

// While shapes are inferred, a size may be this, or one of the numbers just
// above it. Those are symbols, which mean what the host's `calculate` says.
#define OPKIT_UNKNOWN INT64_MIN
enum { kOpkitSymbols = 1 << 20, kOpkitMaxRank = 16, kOpkitMaxSpecs = 32 };

// The last two are DLPack's numbers.
enum { kOpkitShapesOnly = 0, kOpkitCpu = 1, kOpkitCuda = 2 };
enum { kOpkitInput, kOpkitOutput, kOpkitAttr };

// What a tensor is to a batch of independent items: the same for all of them,
// one part for each, or an output that is a sum over them.
enum { kOpkitShared, kOpkitBatched, kOpkitSummed };

// Kinds of attrs and types of elements have TensorFlow's numbers: those of the
// fields of an AttrValue, and of a DataType. So do the codes of errors.
enum {
  kOpkitString = 2,
  kOpkitInt,
  kOpkitFloat,
  kOpkitBool,
  kOpkitType,
  kOpkitShape,
};

// DLPack's DLDataType. Strings and quantized numbers are opaque handles. Only
// TensorFlow has them, but see opkit_use_strings in private/table.h.
typedef struct OpkitDataType {
  uint8_t code, bits;
  uint16_t lanes;
} OpkitDataType;

// DLPack's DLTensor. It must be dense and row-major, with no `strides`.
typedef struct OpkitTensor {
  void* data;
  int32_t device_type, device_id;
  int32_t ndim;  // While shapes are inferred, -1 if unknown.
  OpkitDataType dtype;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} OpkitTensor;

// An input, an output or an attr, as its text was understood.
typedef struct OpkitSpec {
  size_t size;
  const char *text, *name;
  int32_t role;
  int32_t kind;                    // Of an attr, or of each of its items.
  int32_t type;                    // Of a tensor, or 0 if an attr gives it.
  int32_t type_attr, length_attr;  // Indexes among the attrs, or -1.
  int32_t rank;                    // Or -1 for any.
  uint8_t is_list;
  uint8_t is_implied;   // An attr that is some `type_attr` or `length_attr`.
  uint8_t is_dynamic;   // An output whose size depends on the data.
  uint8_t is_constant;  // An input that the shape rule reads. Never on a GPU.
  const char* default_text;  // Of an attr, or null.
  uint8_t no_gradient;       // An input or output that gradients hold constant.
  // All but the last `item_rank` axes of a kOpkitBatched tensor are the batch.
  uint8_t batching, item_rank;
} OpkitSpec;

typedef struct OpkitKernel {
  size_t size;
  const struct OpkitKernel* next;
  int32_t device, parameter_count;
  const int32_t* types;  // For each attr, the type that it must be, or 0.
  const OpkitSpec* const* parameters;  // What each gets, or null for no spec.
  void (*function)(void);              // For finding its debug information.
} OpkitKernel;

typedef struct OpkitOp {
  size_t size;
  const struct OpkitOp* next;
  const char* name;
  const char *doc, *gradient;        // Each may be null.
  const char* problem;               // If not null, the rest means nothing.
  const OpkitSpec* const* specs[3];  // By role.
  int32_t counts[3];
  uint8_t is_stateful;
  uint8_t is_elementwise;  // It may be given a whole batch at once.
  const OpkitKernel* kernels;
} OpkitOp;

// One value of an attr. A string has `number` bytes at `data`. A shape has
// `number` sizes there, each an int64_t, or -1 for an unknown rank.
typedef struct OpkitValue {
  int64_t number;
  double real;
  const void* data;
} OpkitValue;

typedef struct OpkitAttr {
  int64_t count;  // 1 unless it is a list, or -1 if it is unknown.
  const OpkitValue* values;
} OpkitAttr;

// An op with values for its attrs. Each tensor of a list counts by itself.
typedef struct OpkitNode {
  size_t size;
  const OpkitOp* op;
  int32_t inputs, outputs;
  // For each input, and then each output:
  const OpkitSpec* const* specs;
  const int32_t* types;
  const OpkitDataType* dtypes;
} OpkitNode;

typedef void OpkitRange(const void* work, int64_t begin, int64_t end);

// What a host supplies to one call. Only `fail` may never be null, and
// `allocate` in `compute`.
typedef struct OpkitHost {
  size_t size;
  // Takes an error. If several come, the first counts.
  void (*fail)(struct OpkitHost*, int32_t code, const char* message);
  // Sets an output's `data`, which may be that of the input `reusable`, unless
  // that is -1. Returns whether it could, and else has called `fail`.
  int (*allocate)(struct OpkitHost*, int32_t output, int32_t reusable,
                  OpkitTensor* tensor);
  // Returns GPU memory that lasts for the call's work on `stream`, or null.
  void* (*scratch)(struct OpkitHost*, size_t bytes);
  int64_t (*count_threads)(struct OpkitHost*);
  // Calls `range` on blocks that cover [0, n), on up to `threads` threads.
  void (*parallel_for)(struct OpkitHost*, int64_t n, int64_t threads,
                       OpkitRange* range, const void* work);
  // Gets sizes, of which one is a symbol, and returns another. The operation is
  // one of + - * / % < as in C, m and M for min and max, = for ==, & for &&,
  // ! of `a`, or v for the number that `a` stands for.
  int64_t (*calculate)(struct OpkitHost*, char operation, int64_t a, int64_t b);
  void* stream;  // A cudaStream_t, whose device is the current one.
  // Whether the user has asked for results that repeat bit for bit. An older
  // host's `size` ends before this.
  int (*needs_determinism)(struct OpkitHost*);
} OpkitHost;

// All are safe from several threads. An int is an error's code, or 0.
typedef struct OpkitTable {
  size_t size;
  const OpkitOp* ops;
  // Copies `attrs`, which has one for each of the op's. Returns null after an
  // error, or with none for kOpkitShapesOnly if a list's length is unknown.
  OpkitNode* (*create)(const OpkitOp*, int32_t device, const OpkitAttr* attrs,
                       OpkitHost*);
  // Sets the `ndim` and `shape` of `outputs`, each with room for kOpkitMaxRank.
  // The `data` of a constant input is null, or sizes as int64_t.
  int (*infer)(OpkitNode*, const OpkitTensor* inputs, OpkitTensor* outputs,
               OpkitHost*);
  int (*compute)(OpkitNode*, const OpkitTensor* inputs, OpkitHost*);
  void (*destroy)(OpkitNode*);
} OpkitTable;

// The type of `opkit_table`, which a library exports. It returns null for a
// version that it lacks.
typedef const OpkitTable* OpkitGetTable(int32_t version);

#endif  // TF_OPS_PORTABLE_OPKIT_ABI_H_
