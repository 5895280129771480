// PyTorch as a host. torch_op.py defines each op's schema: its inputs, and then
// the attrs that those do not imply.

#include <array>
#include <atomic>
#include <vector>

#include "opkit/op.h"
#include "opkit/private/adapter.h"
#include "tf_ops/portable/torch/shims.h"

namespace opkit::internal::torch {
namespace {

constexpr char kCpuLibrary[] =
    OPKIT_PRIVATE_NAMED("libtorch_cpu.so", "torch_cpu.dll");
constexpr uint64_t kAbiVersion = 2ull << 56 | 10ull << 48;
constexpr int kMostOps = 1024, kMostDtypes = 64;

int32_t dtype_of[kTypes], type_of[kMostDtypes], cpu, cuda;

// Returns null if PyTorch lacks the symbol.
template <typename Function>
Function* Optional(const char* name) {
  return reinterpret_cast<Function*>(SymbolIn(kCpuLibrary, name));
}

// torch.use_deterministic_algorithms(), which the stable ABI lacks. An op may
// refuse to run under it, so it counts as off where we cannot ask.
int NeedsDeterminism(OpkitHost*) {
  static const auto context = Optional<Object()>(OPKIT_PRIVATE_NAMED(
      "_ZN2at13globalContextEv", "?globalContext@at@@YAAEAVContext@1@XZ"));
  static const auto is_on = Optional<bool(Object)>(
      OPKIT_PRIVATE_NAMED("_ZNK2at7Context23deterministicAlgorithmsEv",
                          "?deterministicAlgorithms@Context@at@@QEBA_NXZ"));
  return context && is_on && is_on(context());
}

// Throws PyTorch's own message, which it gives from 2.13 on.
void Must(int32_t failed,
          const char* otherwise = "A call into PyTorch failed") {
  if (!failed) return;
  const auto last_error =
      Optional<const char*()>("torch_exception_get_what_without_backtrace");
  Fail(Code::kInternal, last_error ? last_error() : otherwise);
}

template <typename T>
T Get(int32_t (*getter)(Object, T*), Object object) {
  T value;
  Must(getter(object, &value));
  return value;
}

int32_t TypeFor(int32_t dtype) {
  return dtype >= 0 && dtype < kMostDtypes ? type_of[dtype] : 0;
}

int32_t Constant(const std::string& name) {
  int32_t (*function)();
  BindIn(kCpuLibrary, function, name.c_str());
  return function();
}

void BindShims() {
#define OPKIT_PRIVATE_BIND(name, ...) BindIn(library, name, #name);
  const char* library = kCpuLibrary;
  OPKIT_PRIVATE_CPU_SHIMS(OPKIT_PRIVATE_BIND)
  BindIn(library, aoti_torch_check, "aoti_torch_check");
  cpu = Constant("aoti_torch_device_type_cpu");
  cuda = Constant("aoti_torch_device_type_cuda");
  for (int type = 0; type < kTypes; ++type) {
    constexpr int kOpaque = 3;
    dtype_of[type] = -1;
    if (DataTypeOf(type).code == kOpaque) continue;
    dtype_of[type] =
        Constant(std::string("aoti_torch_dtype_") + kTypeNames[type]);
    type_of[dtype_of[type]] = type;
  }
}

void BindCudaShims() {
  const char* library =
      OPKIT_PRIVATE_NAMED("libtorch_cuda.so", "torch_cuda.dll");
  OPKIT_PRIVATE_CUDA_SHIMS(OPKIT_PRIVATE_BIND)
}

// One build of an op. It is never freed, as a call may be running it.
struct Served {
  Served(const OpkitTable* table, const OpkitOp* op) : table(table), op(op) {
    for (bool& each : is_argument) each = true;
    for (int i = 0; i < op->counts[kOpkitInput]; ++i) {
      const OpkitSpec& spec = *op->specs[kOpkitInput][i];
      for (int attr : {spec.type_attr, spec.length_attr})
        if (attr >= 0) is_argument[attr] = false;
    }
  }

  const OpkitTable* table;
  const OpkitOp* op;
  bool is_argument[kOpkitMaxSpecs];  // For each attr.
  std::atomic<bool> is_outdated = false;
  NodeCache nodes;
};

struct Device {
  int32_t type, index;
};

// What a call collects. Each thread keeps one, so that calls allocate nothing.
struct Lists {
  struct Span {
    size_t first, count;
  };

  std::vector<Object> owned, outputs;
  std::vector<Object> inputs;  // Null for a constant.
  std::vector<OpkitTensor> tensors;
  std::vector<OpkitValue> values;  // Of all attrs.
  std::string key;
};

class TorchCall : Host {
 public:
  explicit TorchCall(Served& served) : served_(served), op_(*served.op) {
    thread_local Lists lists;
    lists_ = &lists;
    lists.inputs.clear(), lists.tensors.clear(), lists.values.clear(),
        lists.key.clear();
  }
  ~TorchCall() {
    for (auto* list : {&lists_->owned, &lists_->outputs}) {
      for (Object tensor : *list)
        if (tensor) aoti_torch_delete_tensor_object(tensor);
      list->clear();
    }
    if (guard_) aoti_torch_delete_cuda_guard(guard_);
  }

  void Run(Value* stack) {
    // We must free everything on the stack, so take it all before any check.
    const Value* next = stack;
    for (int i = 0; i < op_.counts[kOpkitInput]; ++i) TakeInput(i, *next++);
    for (int i = 0; i < op_.counts[kOpkitAttr]; ++i)
      if (served_.is_argument[i]) TakeAttr(i, *next++);
    Require(
        !served_.is_outdated,
        "a later build of its library has changed or removed this operator. "
        "Trace the model again, or restart Python");
    for (int i = 0; i < op_.counts[kOpkitInput]; ++i) Describe(i);

    const bool wants_gpu = device_.type == cuda;
    // A State may hold a GPU's memory, so each GPU has its own nodes.
    lists_->key += static_cast<char>(wants_gpu ? device_.index : -1);
    if (wants_gpu) EnterGpu();
    node_ = served_.nodes.Find(lists_->key, [&] { return NewNode(wants_gpu); });
    place_ = (*node_).on_gpu ? device_ : Device{cpu, -1};
    MakeInputsDense();
    lists_->outputs.resize((*node_)->outputs);
    allocate = Allocate, count_threads = CountThreads,
    parallel_for = ParallelFor, needs_determinism = NeedsDeterminism;
    node_->Compute(lists_->tensors.data(), *this);
    GiveOutputs(stack);
  }

 private:
  template <typename Take>
  static void ForItems(Value value, bool is_list, const Take& take) {
    if (!is_list) return take(value);
    const auto list = reinterpret_cast<Object>(value);
    for (size_t i = 0, size = Get(torch_list_size, list); i < size; ++i) {
      Must(torch_list_get_item(list, i, &value));
      take(value);
    }
    torch_delete_list(list);
  }

  void AddToKey(const void* data, size_t bytes) {
    lists_->key.append(static_cast<const char*>(data), bytes);
  }

  OpkitValue TakeSizes(Value value, bool is_list) {
    std::vector<int64_t> sizes;
    ForItems(value, is_list, [&](Value size) { sizes.push_back(size); });
    return {static_cast<int64_t>(sizes.size()), 0,
            arena_.Copy(sizes.data(), sizes.size() * sizeof(int64_t))};
  }

  void TakeInput(int index, Value value) {
    const OpkitSpec& spec = *op_.specs[kOpkitInput][index];
    inputs_[index].first = lists_->inputs.size();
    if (spec.is_constant) {
      const OpkitValue sizes = TakeSizes(value, spec.rank);
      lists_->inputs.push_back(nullptr);
      lists_->tensors.push_back(
          {const_cast<void*>(sizes.data), kOpkitCpu, 0, spec.rank,
           DataTypeOf(spec.type),
           static_cast<int64_t*>(arena_.Copy(&sizes.number, sizeof(int64_t))),
           nullptr, 0});
    } else {
      ForItems(value, spec.is_list, [&](Value tensor) {
        lists_->inputs.push_back(reinterpret_cast<Object>(tensor));
        lists_->owned.push_back(lists_->inputs.back());
        lists_->tensors.emplace_back();
      });
    }
    inputs_[index].count = lists_->inputs.size() - inputs_[index].first;
  }

  OpkitValue TakeValue(int kind, Value value) {
    if (kind == kOpkitFloat) return {0, SameBits<double>(value), nullptr};
    if (kind == kOpkitBool) return {static_cast<uint8_t>(value), 0, nullptr};
    if (kind == kOpkitType)
      return {TypeFor(static_cast<int32_t>(value)), 0, nullptr};
    if (kind == kOpkitInt) return {static_cast<int64_t>(value), 0, nullptr};
    if (kind == kOpkitShape) {
      const OpkitValue sizes = TakeSizes(value, true);
      const size_t bytes = sizes.number * sizeof(int64_t);
      if (sizes.number == 1 &&
          *static_cast<const int64_t*>(sizes.data) == OPKIT_UNKNOWN + 1)
        return {-1, 0, nullptr};
      return AddToKey(&bytes, sizeof bytes), AddToKey(sizes.data, bytes), sizes;
    }
    const auto text = reinterpret_cast<Object>(value);
    const size_t bytes = Get(torch_string_length, text);
    const void* copy = arena_.Copy(Get(torch_string_c_str, text), bytes);
    torch_delete_string(text);
    AddToKey(&bytes, sizeof bytes), AddToKey(copy, bytes);
    return {static_cast<int64_t>(bytes), 0, copy};
  }

  void TakeAttr(int index, Value value) {
    const OpkitSpec& spec = *op_.specs[kOpkitAttr][index];
    Lists::Span& span = attrs_[index] = {lists_->values.size(), 0};
    ForItems(value, spec.is_list, [&](Value item) {
      lists_->values.push_back(TakeValue(spec.kind, item)), ++span.count;
      AddToKey(&lists_->values.back(), offsetof(OpkitValue, data));
    });
    AddToKey(&span.count, sizeof span.count);
  }

  // Fills in all but the data of an input's tensors.
  void Describe(int index) {
    const OpkitSpec& spec = *op_.specs[kOpkitInput][index];
    const auto [first, count] = inputs_[index];
    AddToKey(&count, sizeof count);
    if (spec.is_constant) return Narrow(spec, lists_->tensors[first]);
    for (size_t i = first; i < first + count; ++i) {
      const Object input = lists_->inputs[i];
      const int32_t type = TypeFor(Get(aoti_torch_get_dtype, input));
      Require(type, spec.name, " is of a type that no portable op takes");
      lists_->key += static_cast<char>(type);
      Device device = {Get(aoti_torch_get_device_type, input), -1};
      if (device.type != cpu)
        device.index = Get(aoti_torch_get_device_index, input);
      if (!std::exchange(has_device_, true)) device_ = device;
      Require(device.type == device_.type && device.index == device_.index,
              spec.name, " is on another device than the first input");
      const int64_t rank = Get(aoti_torch_get_dim, input);
      CheckRank(rank);
      lists_->tensors[i] = {nullptr,
                            kOpkitCpu,
                            0,
                            static_cast<int32_t>(rank),
                            DataTypeOf(type),
                            Get(aoti_torch_get_sizes, input),
                            nullptr,
                            0};
    }
  }

  static void Narrow(const OpkitSpec& spec, OpkitTensor& constant) {
    if (constant.dtype.bits == 64) return;
    auto* bytes = static_cast<char*>(constant.data);
    for (int64_t i = 0, wide; i < *constant.shape; ++i) {
      std::memcpy(&wide, bytes + i * sizeof wide, sizeof wide);
      const int32_t narrow = static_cast<int32_t>(wide);
      Require(narrow == wide, spec.name, " cannot hold ", wide);
      std::memcpy(bytes + i * sizeof narrow, &narrow, sizeof narrow);
    }
  }

  OwnedNode* NewNode(bool wants_gpu) {
    std::vector<OpkitValue>& values = lists_->values;
    bool is_set[kOpkitMaxSpecs] = {};
    for (int i = 0; i < op_.counts[kOpkitInput]; ++i) {
      const OpkitSpec& spec = *op_.specs[kOpkitInput][i];
      const auto [first, count] = inputs_[i];
      if (const int attr = spec.length_attr;
          attr >= 0 && !std::exchange(is_set[attr], true)) {
        attrs_[attr] = {values.size(), 1};
        values.push_back({static_cast<int64_t>(count), 0, nullptr});
      }
      const int attr = spec.type_attr;
      if (attr < 0 || is_set[attr]) continue;
      const bool is_list = op_.specs[kOpkitAttr][attr]->is_list;
      is_set[attr] = is_list || count;
      attrs_[attr] = {values.size(), is_list ? count : size_t{count > 0}};
      for (size_t k = 0; k < attrs_[attr].count; ++k)
        values.push_back(
            {TypeFor(Get(aoti_torch_get_dtype, lists_->inputs[first + k])), 0,
             nullptr});
    }
    OpkitAttr attrs[kOpkitMaxSpecs];
    for (int i = 0; i < op_.counts[kOpkitAttr]; ++i) {
      const OpkitSpec& spec = *op_.specs[kOpkitAttr][i];
      Require(spec.is_list || attrs_[i].count, "No input tells what ",
              spec.name, " is");
      attrs[i] = {static_cast<int64_t>(attrs_[i].count),
                  values.data() + attrs_[i].first};
    }
    auto node =
        std::make_unique<OwnedNode>(*served_.table, op_, wants_gpu, attrs);
    for (int i = 0; i < op_.counts[kOpkitInput]; ++i) {
      const OpkitSpec* spec = op_.specs[kOpkitInput][i];
      const size_t length = Length(*node->get(), spec);
      Require(length == inputs_[i].count, spec->name, " has ", inputs_[i].count,
              " tensors, and needs ", length);
    }
    return node.release();
  }

  static size_t Length(const OpkitNode& node, const OpkitSpec* spec) {
    size_t length = 0;
    for (int i = 0; i < node.inputs + node.outputs; ++i)
      length += node.specs[i] == spec;
    return length;
  }

  void EnterGpu() {
    [[maybe_unused]] static const bool is_bound = (BindCudaShims(), true);
    Must(aoti_torch_create_cuda_guard(device_.index, &guard_));
    Must(aoti_torch_get_current_cuda_stream(device_.index, &stream));
    scratch = [](OpkitHost* host, size_t bytes) {
      auto& call = *static_cast<TorchCall*>(host);
      const int64_t size = bytes;
      const Object made =
          Empty(1, &size, static_cast<int>(Type::kUInt8), call.device_);
      return Get(torch_get_mutable_data_ptr,
                 call.lists_->owned.emplace_back(made));
    };
  }

  static Object Empty(int64_t rank, const int64_t* sizes, int32_t type,
                      Device device) {
    if (dtype_of[type] < 0)
      Fail(Code::kUnimplemented, "PyTorch has no ", Type(type));
    int64_t strides[kMaxRank], step = 1;
    for (int64_t i = rank; i--;) strides[i] = step, step *= Max(sizes[i], 1);
    Object made;
    Must(aoti_torch_empty_strided(rank, sizes, strides, dtype_of[type],
                                  device.type, device.index, &made),
         "Out of memory");
    return made;
  }

  // Returns a dense copy, which the call owns.
  Object Copy(Object tensor, Device to) {
    const Object made = lists_->owned.emplace_back(Empty(
        Get(aoti_torch_get_dim, tensor), Get(aoti_torch_get_sizes, tensor),
        TypeFor(Get(aoti_torch_get_dtype, tensor)), to));
    Must(aoti_torch_copy_(made, tensor, /*non_blocking=*/0));
    return made;
  }

  void MakeInputsDense() {
    for (size_t i = 0; i < lists_->inputs.size(); ++i) {
      const Object input = lists_->inputs[i];
      if (!input) continue;
      OpkitTensor& tensor = lists_->tensors[i];
      const void* data = Get(torch_get_const_data_ptr, input);
      // A view may start anywhere. The other hosts align a GPU's tensors.
      const uintptr_t mask = node_->on_gpu ? 15 : tensor.dtype.bits / 8 - 1;
      if (place_.type != device_.type || uintptr_t(data) & mask ||
          !Get(aoti_torch_is_contiguous, input))
        data = Get(torch_get_const_data_ptr, Copy(input, place_));
      tensor.data = const_cast<void*>(data);
      if (node_->on_gpu)
        tensor.device_type = kOpkitCuda, tensor.device_id = place_.index;
      Require(tensor.data || !BytesOf(tensor), (*node_)->specs[i]->name,
              " has no memory");
    }
  }

  void GiveOutputs(Value* stack) {
    std::vector<Object>& outputs = lists_->outputs;
    for (size_t i = 0; i < outputs.size() && place_.type != device_.type; ++i) {
      Copy(outputs[i], device_);
      std::swap(outputs[i], lists_->owned.back());
    }
    Object* next = outputs.data();
    const auto give = [&] {
      return reinterpret_cast<Value>(std::exchange(*next++, nullptr));
    };
    for (int i = 0; i < op_.counts[kOpkitOutput]; ++i) {
      const OpkitSpec* spec = op_.specs[kOpkitOutput][i];
      if (!spec->is_list) {
        stack[i] = give();
        continue;
      }
      const size_t length = Length(*node_->get(), spec);
      Object list;
      Must(torch_new_list_reserve_size(length, &list));
      for (size_t k = 0; k < length; ++k)
        Must(torch_list_push_back(list, give()));
      stack[i] = reinterpret_cast<Value>(list);
    }
  }

  static int Allocate(OpkitHost* host, int32_t output, int32_t,
                      OpkitTensor* wanted) try {
    auto& call = *static_cast<TorchCall*>(host);
    const OpkitNode& node = *call.node_->get();
    const Object made = call.lists_->outputs[output] =
        Empty(wanted->ndim, wanted->shape, node.types[node.inputs + output],
              call.place_);
    wanted->data = Get(torch_get_mutable_data_ptr, made);
    if (const size_t bytes = BytesOf(*wanted);
        bytes >= kHugeBytes && !call.node_->on_gpu)
      AdviseHugePages(wanted->data, bytes);
    return true;
  } catch (...) {
    return Report(host), false;
  }

  static int64_t CountThreads(OpkitHost*) {
    uint32_t count = 1;
    return torch_get_num_threads(&count), count;
  }

  static void ParallelFor(OpkitHost*, int64_t n, int64_t threads, Range* range,
                          const void* work) {
    auto loop = [=](int64_t begin, int64_t end) { range(work, begin, end); };
    const auto run = [](int64_t begin, int64_t end, void* data) {
      (*static_cast<decltype(loop)*>(data))(begin, end);
    };
    Must(torch_parallel_for(0, n, Max(n / threads, 1), run, &loop));
  }

  Served& served_;
  const OpkitOp& op_;
  Lists* lists_;
  Lists::Span inputs_[kOpkitMaxSpecs], attrs_[kOpkitMaxSpecs];
  Arena arena_;
  bool has_device_ = false;
  Device device_ = {cpu, -1};  // The inputs'.
  Device place_;               // The kernel's.
  std::shared_ptr<OwnedNode> node_;
  Object guard_ = nullptr;
};

std::atomic<Served*> all_served[kMostOps];
int served_count;

// Returns null, or a message that lasts until this thread's next.
__attribute__((noinline)) const char* TryToRun(int index, Value* stack) try {
  return TorchCall(*all_served[index]).Run(stack), nullptr;
} catch (...) {
  thread_local std::string message;
  message = all_served[index].load()->op->name;
  return message.append(": ").append(Caught().message()).c_str();
}

// The ABI has no way to return an error, so a kernel must throw. PyTorch does
// that for us, as it cannot catch the exceptions of a cross-compiled adapter.
// Nor can it unwind one's frames, so nothing here may have a destructor.
__attribute__((noinline)) void Run(int index, Value* stack) {
  if (const char* message = TryToRun(index, stack))
    aoti_torch_check(false, "", "opkit", 0, message);
}

// A boxed kernel gets no pointer of ours, so each op needs its own function.
template <int kIndex>
void Box(Value* stack, uint64_t, uint64_t) {
  Run(kIndex, stack);
}

template <int... kIndexes>
constexpr std::array<Boxed*, kMostOps> Boxes(
    std::integer_sequence<int, kIndexes...>) {
  return {Box<kIndexes>...};
}

}  // namespace

// Makes an op the kernel of two that Python has defined, on every device.
// Returns null, or a message. Calls must take turns.
OPKIT_PRIVATE_EXPORT const char* opkit_torch_serve(const char* space,
                                                   const char* name,
                                                   const char* other_name,
                                                   const OpkitTable* table,
                                                   const OpkitOp* op) try {
  static constexpr auto kBoxes =
      Boxes(std::make_integer_sequence<int, kMostOps>());
  if (!served_count) BindShims();
  Require(served_count < kMostOps, "A process can load ", kMostOps,
          " portable ops into PyTorch");
  all_served[served_count] = new Served(table, op);
  Object library;
  Must(aoti_torch_library_init_impl(space, "CompositeExplicitAutograd", "opkit",
                                    0, &library));
  Boxed* box = kBoxes[served_count++];
  for (const char* each : {name, other_name})
    Must(torch_library_impl(library, each, box, kAbiVersion));
  return nullptr;
} catch (...) {
  return strdup(Caught().message());
}

// Has the operators of `earlier` run an op that has the same schema. With no
// `op`, they raise an error.
OPKIT_PRIVATE_EXPORT void opkit_torch_replace(const OpkitOp* earlier,
                                              const OpkitTable* table,
                                              const OpkitOp* op) {
  for (int i = 0; i < served_count; ++i) {
    if (all_served[i].load()->op != earlier) continue;
    if (op) {
      all_served[i] = new Served(table, op);
    } else {
      all_served[i].load()->is_outdated = true;
    }
  }
}

}  // namespace opkit::internal::torch
