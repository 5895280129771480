// ONNX Runtime as a host: a library of custom ops. `opkit build --onnxruntime`
// links it to the ops. By itself, on Linux, it runs those of the library that
// is appended to its file.

#include <algorithm>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "opkit/op.h"
#include "opkit/private/adapter.h"
#include "tf_ops/portable/onnxruntime/c_api.h"
#include "tf_ops/portable/onnxruntime/model_attrs.h"

#ifdef __linux__
#include "tf_ops/portable/onnxruntime/appended.h"
#endif

namespace opkit::internal::onnxruntime {
namespace {

// It runs before the declarations of any ops that are linked to this adapter.
__attribute__((constructor(101))) void KeepOpsFromTensorFlow() {
  is_for_runtime = true;
}

// Call it in a `catch (...)`.
Error CaughtIn(Text name) {
  const Status status = Caught();
  const int code = status.code() == Code::kInvalidArgument ? kInvalidArgument
                   : status.code() == Code::kUnimplemented ? kNotImplemented
                                                           : kFail;
  return CreateStatus(
      code, Status(status.code(), name, ": ", status.message()).message());
}

// What stands for a String here.
struct Chars {
  static Text Data(const String* text) { return Of(text).data; }
  static size_t Size(const String* text) { return Of(text).size; }
  static void Copy(String* text, Text data, size_t size) {
    Chars& chars = const_cast<Chars&>(Of(text));
    chars.owned.reset(new char[size]);
    std::copy_n(data, size, chars.owned.get());
    chars.data = chars.owned.get(), chars.size = size;
  }
  static const Chars& Of(const String* text) {
    return *reinterpret_cast<const Chars*>(text);
  }

  Text data = "";
  size_t size = 0;
  std::unique_ptr<char[]> owned;
};
static_assert(sizeof(Chars) == sizeof(String));

// The ops that this file serves.
struct Library {
  Library() {
#ifdef __linux__
    if (!table->ops) {
      Dl_info file;
      dladdr(&api, &file);
      const Handle appended = LoadAppended(file.dli_fname);
      table = reinterpret_cast<OpkitGetTable*>(dlsym(appended, "opkit_table"))(
          OPKIT_TABLE_VERSION);
      Require(table, "The ops come from a later tf-opkit than this adapter");
      use_strings = reinterpret_cast<decltype(use_strings)>(
          dlsym(appended, "opkit_use_strings"));
    }
#endif
    if (use_strings) use_strings(Chars::Data, Chars::Size, Chars::Copy);
  }

  static const Library& Get() {
    static const Library library;
    return library;
  }

  const OpkitTable* table = &internal::table;
  decltype(&UseStrings) use_strings = UseStrings;
};

// One call of a node. A session may make several at once.
class Step : Host {
 public:
  Step(const OwnedNode& node, Handle context) : node_(node), context_(context) {
    allocate = Allocate, parallel_for = ParallelFor;
    count_threads = CountThreads;
  }

  void Run() {
    Tensors inputs(node_->inputs);
    for (int i = 0; i < node_->inputs; ++i) {
      OpkitTensor& input = inputs.Start(i, kOpkitCpu, node_->dtypes[i]);
      Handle value;
      KernelContext_GetInput(context_, i, &value);
      ReadShape(value, input);
      if (HasStrings(i)) {
        input.data = ReadStrings(value, CountOf(input));
      } else {
        GetTensorMutableData(value, &input.data);
      }
    }
    node_.Compute(inputs.all, *this);
    for (const Strings& strings : strings_) {
      for (size_t i = 0; strings.output && i < strings.items.size(); ++i) {
        const Chars& item = strings.items[i];
        char* room;
        GetResizedStringTensorElementBuffer(strings.output, i, item.size,
                                            &room);
        std::copy_n(item.data, item.size, room);
      }
    }
  }

 private:
  struct Strings {
    Handle output;  // Null for an input.
    std::vector<Chars> items;
    std::vector<char> input;
  };

  bool HasStrings(int index) const {
    return Type(node_->types[index]) == Type::kString;
  }

  static void ReadShape(Handle value, OpkitTensor& to) {
    size_t rank;
    if (api_version >= 24) {  // This way allocates nothing.
      int type;
      const int64_t* sizes;
      GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank);
      CheckRank(to.ndim = static_cast<int>(rank));
      for (size_t k = 0; k < rank; ++k) to.shape[k] = sizes[k];
      return;
    }
    Handle info;
    GetTensorTypeAndShape(value, &info);
    GetDimensionsCount(info, &rank), GetDimensions(info, to.shape, kMaxRank);
    ReleaseTensorTypeAndShapeInfo(info);
    CheckRank(to.ndim = static_cast<int>(rank));
  }

  Strings& AddStrings(Handle output, size_t count) {
    return strings_.emplace_back(
        Strings{output, std::vector<Chars>(count), {}});
  }

  Chars* ReadStrings(Handle value, size_t count) {
    Strings& strings = AddStrings(nullptr, count);
    std::vector<size_t> starts(count + 1);
    GetStringTensorDataLength(value, &starts[count]);
    strings.input.resize(starts[count] + 1);
    GetStringTensorContent(value, strings.input.data(), starts[count],
                           starts.data(), count);
    for (size_t i = 0; i < count; ++i)
      strings.items[i] = {
          &strings.input[starts[i]], starts[i + 1] - starts[i], {}};
    return strings.items.data();
  }

  static int Allocate(OpkitHost* host, int32_t output, int32_t,
                      OpkitTensor* wanted) try {
    Step& step = *static_cast<Step*>(host);
    Handle value;
    KernelContext_GetOutput(step.context_, output, wanted->shape, wanted->ndim,
                            &value);
    if (step.HasStrings(step.node_->inputs + output)) {
      wanted->data = step.AddStrings(value, CountOf(*wanted)).items.data();
    } else {
      GetTensorMutableData(value, &wanted->data);
    }
    return true;
  } catch (...) {
    return Report(host), false;
  }

  // No function tells the size of the session's pool, so this is a bound. The
  // pool cannot run a loop inside another.
  static int64_t CountThreads(OpkitHost* host) {
    static const int64_t cores = std::thread::hardware_concurrency();
    return Increase(static_cast<Step*>(host)->loops_, 0) ? 1 : Max(cores, 2);
  }

  static void ParallelFor(OpkitHost* host, int64_t n, int64_t threads,
                          OpkitRange* range, const void* work) {
    Step& step = *static_cast<Step*>(host);
    threads = std::min({threads, n, CountThreads(host)});
    if (threads < 2) return range(work, 0, n);
    const int64_t block = (n - 1) / (threads * kBlocksPerThread) + 1;
    Loop loop = {range, work, n, block, (n - 1) / block + 1, 0, false};
    const auto help = [](void* loop, size_t) {
      TakeBlocks(*static_cast<Loop*>(loop));
    };
    Increase(step.loops_, 1);
    KernelContext_ParallelFor(step.context_, help, threads, 0, &loop);
    Increase(step.loops_, -1);
  }

  const OwnedNode& node_;
  const Handle context_;
  int64_t loops_ = 0;
  std::vector<Strings> strings_;
};

Error Compute(void* kernel, Handle context) {
  const OwnedNode& node = *static_cast<OwnedNode*>(kernel);
  try {
    return Step(node, context).Run(), nullptr;
  } catch (...) {
    return CaughtIn(node->op->name);
  }
}

std::string AttrsOf(Handle info) try {
  size_t size = 0;
  KernelInfoGetAttribute_string(info, kAttr, nullptr, &size);
  std::string text(size, 0);
  KernelInfoGetAttribute_string(info, kAttr, text.data(), &size);
  return text.pop_back(), text;
} catch (const Status&) {
  Fail(Code::kInvalidArgument, "The node lacks the attribute ", kAttr,
       ". Write the model with tf_opkit.onnx.export");
}

template <typename Count, typename TypeInfo>
void AddTypes(Handle info, Count get_count, TypeInfo get_type,
              std::vector<int64_t>& types) {
  size_t count;
  get_count(info, &count);
  for (size_t i = 0; i < count; ++i) {
    Handle type, tensor;
    int number = 0;
    get_type(info, i, &type), CastTypeInfoToTensorInfo(type, &tensor);
    if (tensor) GetTensorElementType(tensor, &number);
    ReleaseTypeInfo(type);
    types.push_back(TypeIn(kTensorTypes, number));
  }
}

// An op, as ONNX Runtime sees it: any inputs and outputs, of any types.
struct Custom : CustomOp {
  explicit Custom(const OpkitOp& of) : CustomOp(), op(of) {
    version = kOldestApi;
    name = [](Self self) { return static_cast<const Custom*>(self)->op.name; };
    provider = [](Self) -> Text { return nullptr; };  // The CPU.
    input_count = output_count = [](Self) -> size_t { return 1; };
    input_kind = output_kind = [](Self, size_t) { return kVariadic; };
    input_type = output_type = input_memory = [](Self, size_t) { return 0; };
    fewest_inputs = fewest_outputs = [](Self) { return 0; };
    inputs_share_a_type = outputs_share_a_type = [](Self) { return 0; };
    create = Create, compute = Compute;
    destroy = [](void* kernel) { delete static_cast<OwnedNode*>(kernel); };
  }

  static Error Create(Self self, const void*, Handle info, void** kernel) try {
    const OpkitOp& op = static_cast<const Custom*>(self)->op;
    Require(!op.problem, op.problem);
    const Library& library = Library::Get();
    auto node = std::make_unique<OwnedNode>(
        *library.table, op, false, ModelAttrs(op, AttrsOf(info)).attrs);
    std::vector<int64_t> types;
    AddTypes(info, KernelInfo_GetInputCount, KernelInfo_GetInputTypeInfo,
             types);
    const int inputs = static_cast<int>(types.size());
    AddTypes(info, KernelInfo_GetOutputCount, KernelInfo_GetOutputTypeInfo,
             types);
    node->CheckModel(inputs, types);
    for (const int64_t type : types) {
      Require(Type(type) != Type::kString || library.use_strings,
              "Its library is too old for string tensors here. Build it again");
    }
    return *kernel = node.release(), nullptr;
  } catch (...) {
    return CaughtIn(self->name(self));
  }

  const OpkitOp& op;
};

// Each op has its own, as only one library in a session may have a domain.
std::string DomainOf(const OpkitOp& op) {
  return std::string("opkit.") + op.name;
}

// They are never freed, since nothing says when the last session has ended.
std::vector<Handle>* MakeDomains() {
  auto* domains = new std::vector<Handle>();
  for (const OpkitOp* op = Library::Get().table->ops; op; op = op->next) {
    CreateCustomOpDomain(DomainOf(*op).c_str(), &domains->emplace_back());
    CustomOpDomain_Add(domains->back(), new Custom(*op));
  }
  return domains;
}

// Session options keep these marks of what is registered. ONNX Runtime's own
// error for a domain that comes twice names nothing.
bool IsMarked(Handle options, const std::string& key) {
  int found = 0;
  if (key.size() <= kLongestKey)
    HasSessionConfigEntry(options, key.c_str(), &found);
  return found;
}

void Mark(Handle options, const std::string& key) {
  if (key.size() <= kLongestKey)
    AddSessionConfigEntry(options, key.c_str(), "");
}

// ONNX Runtime prints a line if it is asked for an API that it lacks.
void BindApi(const ApiBase& base) {
  Text release = base.release();
  const int64_t major = Integer(release);
  Token(release);
  api_version = major > 1 ? kNewestApi : Min(Integer(release), kNewestApi);
  api = base.api(api_version);
}

void Register(Handle options) {
  static const std::vector<Handle>& domains = *MakeDomains();
  Message self;
  self.Print("opkit.library.%p", static_cast<const void*>(&domains));
  if (IsMarked(options, self.chars)) return;
  const OpkitOp* const ops = Library::Get().table->ops;
  for (const OpkitOp* op = ops; op; op = op->next) {
    Require(!IsMarked(options, DomainOf(*op)),
            "Another library of this session has the op ", op->name,
            ". Register only one of them, or rename the op: "
            "OPKIT_OP(\"MyProject>",
            op->name, "\")");
  }
  for (const OpkitOp* op = ops; op; op = op->next) Mark(options, DomainOf(*op));
  for (Handle domain : domains) AddCustomOpDomain(options, domain);
  Mark(options, self.chars);
}

}  // namespace

OPKIT_PRIVATE_EXPORT Error RegisterCustomOps(Handle options,
                                             const ApiBase* base) try {
  [[maybe_unused]] static const bool is_bound = (BindApi(*base), true);
  Require(api_version >= kOldestApi, "Portable ops need ONNX Runtime 1.",
          kOldestApi, " or later, and this is ", base->release());
  return Register(options), nullptr;
} catch (...) {
  return CaughtIn("opkit");
}

}  // namespace opkit::internal::onnxruntime
