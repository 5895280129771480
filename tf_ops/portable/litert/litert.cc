// LiteRT as a host: an external delegate. `opkit build --litert` links it to
// the ops. By itself, it runs those of the loaded library that its option
// "library" names.

#include <algorithm>
#include <vector>

#include "opkit/op.h"
#include "opkit/private/adapter.h"
#include "tf_ops/portable/litert/c_api.h"
#include "tf_ops/portable/litert/flexbuffer.h"

namespace opkit::internal::litert {
namespace {

// It runs before the declarations of any ops that are linked to this adapter.
__attribute__((constructor(101))) void KeepOpsFromTensorFlow() {
  is_for_runtime = true;
}

OpkitValue ValueOf(const Flex& flex, const OpkitSpec& spec) {
  if (spec.kind == kOpkitFloat) return {0, flex.Real(), nullptr};
  if (spec.kind == kOpkitString)
    return {static_cast<int64_t>(flex.Text().size), 0, flex.Text().data};
  if (spec.kind == kOpkitBool) return {flex.Bool(), 0, nullptr};
  if (spec.kind != kOpkitType) return {flex.Integer(), 0, nullptr};
  const int64_t type = TypeIn(kAttrTypes, flex.Integer());
  Require(type, "The attr ", spec.name, " is a type that LiteRT lacks");
  return {type, 0, nullptr};
}

// A default cannot stand in for what the converter drops, as the model's own
// value may have been another.
std::vector<OpkitValue> ValuesOf(const Flex& flex, const OpkitSpec& spec) {
  const int kind = spec.kind;
  Require(kind != kOpkitShape &&
              !(spec.is_list && (kind == kOpkitBool || kind == kOpkitType)),
          "LiteRT's converter drops the attr \"", spec.text,
          "\". Declare it as a list(int)");
  if (flex.is_null()) {
    // The converter leaves out an empty list.
    const char* text = spec.default_text;
    if (spec.is_list && (!text || (Token(text), Is(Token(text), "]"))))
      return {};
    Fail(
        Code::kInvalidArgument, "The model has no value for the attr \"",
        spec.text, "\". ",
        spec.is_list
            ? "LiteRT's converter drops an empty list, so make [] the default"
        : kind == kOpkitType
            ? "LiteRT's converter drops uint16 and the quantized types. Choose "
              "another type, or convert it again with this build of the op"
            : "Convert it again with this build of the op");
  }
  if (!spec.is_list) return {ValueOf(flex, spec)};
  std::vector<OpkitValue> values;
  for (size_t i = 0; i < flex.size(); ++i)
    values.push_back(ValueOf(flex[i], spec));
  return values;
}

// One node of a model.
class Step : Host {
 public:
  // The delegate's node lacks the outputs that nothing reads, and lists an
  // input only once, so this keeps the model's.
  Step(const OpkitTable& table, const OpkitOp& op, const Node& node, Ints& read)
      : table_(table),
        op_(op),
        options_(node.options, node.options + node.options_size),
        indexes_(node.inputs->begin(), node.inputs->end()),
        inputs_(node.inputs->size),
        tensors_(inputs_ + node.outputs->size),
        unread_(node.outputs->size) {
    indexes_.insert(indexes_.end(), node.outputs->begin(), node.outputs->end());
    for (int index : *node.outputs)
      is_read_.push_back(std::count(read.begin(), read.end(), index));
    allocate = Allocate;
  }

  template <void (Step::*kMethod)()>
  static int Call(Context* context, Node* node) {
    Step& step = *static_cast<Step*>(node->user_data);
    try {
      step.context_ = context;
      return (step.*kMethod)(), 0;
    } catch (...) {
      context->report(context, "%s: %s", step.op_.name, Caught().message());
      return step.status = {}, 1;
    }
  }

  void Prepare() {
    if (!node_) Create();
    std::vector<std::vector<int64_t>> constants(inputs_);
    for (size_t i = 0; i < indexes_.size(); ++i)
      tensors_.Start(i, kOpkitCpu, (*node_)->dtypes[i]);
    for (int i = 0; i < inputs_; ++i) {
      const Tensor& given = At(i);
      OpkitTensor& input = tensors_.all[i];
      ReadShape(given, input);
      if (!(*node_)->specs[i]->is_constant ||
          (given.allocation != kInModel && given.allocation != kFolded))
        continue;
      for (size_t k = 0, count = CountOf(input); k < count; ++k) {
        constants[i].push_back(input.dtype.bits == 32
                                   ? static_cast<int32_t*>(given.data)[k]
                                   : static_cast<int64_t*>(given.data)[k]);
      }
      input.data = constants[i].data();
    }
    table_.infer(node_->get(), tensors_.all, tensors_.all + inputs_, this);
    Check();
    for (size_t i = inputs_; i < indexes_.size(); ++i) {
      if (!is_read_[i - inputs_]) continue;
      const OpkitTensor& output = tensors_.all[i];
      const auto is_unknown = [](int64_t size) { return size < 0; };
      if (output.ndim >= 0 &&
          std::none_of(output.shape, output.shape + output.ndim, is_unknown)) {
        Resize(At(i), output);
      } else if (At(i).allocation != kDynamic) {
        At(i).allocation = kDynamic, At(i).data = nullptr;
      }
    }
  }

  void Invoke() {
    for (int i = 0; i < inputs_; ++i) {
      ReadShape(At(i), tensors_.all[i]);
      tensors_.all[i].data = At(i).data;
    }
    node_->Compute(tensors_.all, *this);
  }

 private:
  Tensor& At(size_t position) const {
    return context_->tensors[indexes_[position]];
  }

  int64_t TypeAt(size_t position) const {
    Require(position < indexes_.size() && indexes_[position] >= 0, kMisfit);
    const int64_t type = TypeIn(kTensorTypes, At(position).type);
    Require(type && !At(position).scale,
            "LiteRT cannot give a portable op strings, resources or quantized "
            "tensors");
    return type;
  }

  static void ReadShape(const Tensor& from, OpkitTensor& to) {
    CheckRank(to.ndim = from.dims->size);
    for (int k = 0; k < to.ndim; ++k) to.shape[k] = from.dims->begin()[k];
  }

  // Takes types from the tensors, as the converter drops lists of them.
  void ImplyTypes(int role, size_t at, size_t end,
                  std::vector<OpkitValue>* attrs) const {
    const auto length = [&](const OpkitSpec& spec) -> int64_t {
      if (spec.length_attr >= 0) return attrs[spec.length_attr][0].number;
      if (!spec.is_list) return 1;
      return attrs[spec.type_attr].empty() ? -1 : attrs[spec.type_attr].size();
    };
    int64_t spare = end - at, open = 0, open_attr = -1;
    for (int i = 0; i < op_.counts[role]; ++i) {
      const OpkitSpec& spec = *op_.specs[role][i];
      if (length(spec) >= 0 || spec.length_attr >= 0) {
        Require(length(spec) >= 0 && (spare -= length(spec)) >= 0, kMisfit);
      } else {
        Require(
            !open++ || open_attr == spec.type_attr,
            "LiteRT's converter drops the lengths of the op's lists of types");
        open_attr = spec.type_attr;
      }
    }
    for (int i = 0; i < op_.counts[role]; ++i) {
      const OpkitSpec& spec = *op_.specs[role][i];
      const int64_t count = length(spec) < 0 ? spare / open : length(spec);
      if (spec.type_attr >= 0 && attrs[spec.type_attr].empty()) {
        const bool is_list = op_.specs[kOpkitAttr][spec.type_attr]->is_list;
        for (int64_t k = 0; k < count && (is_list || !k); ++k)
          attrs[spec.type_attr].push_back({TypeAt(at + k), 0, nullptr});
      }
      at += count;
    }
  }

  void Create() {
    Require(!op_.problem, op_.problem);
    const Flex options({options_.data(), options_.size()});
    std::vector<OpkitValue> values[kOpkitMaxSpecs];
    const OpkitSpec* const* specs = op_.specs[kOpkitAttr];
    const int count = op_.counts[kOpkitAttr];
    for (int i = 0; i < count; ++i) {
      if (!specs[i]->is_implied || specs[i]->kind != kOpkitType)
        values[i] = ValuesOf(options.Find(specs[i]->name), *specs[i]);
    }
    ImplyTypes(kOpkitInput, 0, inputs_, values);
    ImplyTypes(kOpkitOutput, inputs_, indexes_.size(), values);
    OpkitAttr attrs[kOpkitMaxSpecs];
    for (int i = 0; i < count; ++i) {
      // Only the attrs tell the type of an empty list. They also tell uint8
      // from quint8, which the converter turns into uint8.
      if (!specs[i]->is_list && specs[i]->kind == kOpkitType &&
          (values[i].empty() || Type(values[i][0].number) == Type::kUInt8))
        values[i] = ValuesOf(options.Find(specs[i]->name), *specs[i]);
      attrs[i] = {static_cast<int64_t>(values[i].size()), values[i].data()};
    }
    auto made = std::make_unique<OwnedNode>(table_, op_, false, attrs);
    std::vector<int64_t> types;
    for (size_t i = 0; i < indexes_.size(); ++i) types.push_back(TypeAt(i));
    made->CheckModel(inputs_, types);
    node_ = std::move(made);
  }

  void Resize(Tensor& tensor, const OpkitTensor& wanted) const {
    for (int k = 0; k < wanted.ndim; ++k)
      Require(wanted.shape[k] <= INT32_MAX, "LiteRT has no size ",
              wanted.shape[k]);
    // LiteRT frees it.
    auto* dims =
        static_cast<Ints*>(std::malloc(sizeof(int) * (wanted.ndim + 1)));
    if (!dims) throw std::bad_alloc();
    std::copy_n(wanted.shape, dims->size = wanted.ndim, dims->begin());
    if (context_->resize(context_, &tensor, dims)) throw std::bad_alloc();
  }

  static int Allocate(OpkitHost* host, int32_t output, int32_t,
                      OpkitTensor* wanted) try {
    Step& step = *static_cast<Step*>(host);
    if (!step.is_read_[output]) {
      step.unread_[output].resize(BytesOf(*wanted));
      return wanted->data = step.unread_[output].data(), true;
    }
    Tensor& tensor = step.At(step.inputs_ + output);
    if (tensor.allocation == kDynamic) {
      step.Resize(tensor, *wanted);
    } else {
      Require(HasShape(step.tensors_.all[step.inputs_ + output], *wanted),
              "An output's shape changed since the tensors were allocated");
    }
    if (!tensor.data && BytesOf(*wanted)) throw std::bad_alloc();
    return wanted->data = tensor.data, true;
  } catch (...) {
    return Report(host), false;
  }

  const OpkitTable& table_;
  const OpkitOp& op_;
  const std::vector<char> options_;
  std::vector<int> indexes_;  // Of the inputs, and then the outputs.
  const int inputs_;
  Tensors tensors_;
  std::vector<char> is_read_;
  std::vector<std::vector<char>> unread_;
  std::unique_ptr<OwnedNode> node_;
  Context* context_ = nullptr;
};

const OpkitOp* OpOf(const Delegate& delegate,
                    const Registration& registration) {
  const OpkitOp* op = static_cast<const OpkitTable*>(delegate.data)->ops;
  if (registration.code != kCustomOp || !registration.name) return nullptr;
  while (op && std::strcmp(op->name, registration.name)) op = op->next;
  return op;
}

void* Init(Context* context, const char* buffer, size_t) {
  const auto& params = *reinterpret_cast<const DelegateParams*>(buffer);
  Node* node;
  Registration* registration;
  context->node(context, *params.nodes->begin(), &node, &registration);
  return new Step(*static_cast<const OpkitTable*>(params.delegate->data),
                  *OpOf(*params.delegate, *registration), *node,
                  *params.outputs);
}

int Claim(Context* context, Delegate* delegate) {
  Registration ours = {};
  ours.init = Init, ours.name = "OpKit", ours.version = 1;
  ours.free = [](Context*, void* step) { delete static_cast<Step*>(step); };
  ours.prepare = Step::Call<&Step::Prepare>,
  ours.invoke = Step::Call<&Step::Invoke>;
  Ints* plan;
  if (context->plan(context, &plan)) return 1;
  // One node at a time. Otherwise neighbours would become one node, and the
  // tensors between them would get no memory.
  for (int index : std::vector<int>(plan->begin(), plan->end())) {
    Node* node;
    Registration* registration;
    if (context->node(context, index, &node, &registration)) return 1;
    if (!OpOf(*delegate, *registration)) continue;
    const int one[] = {1, index};
    if (context->replace(context, ours, reinterpret_cast<const Ints*>(one),
                         delegate))
      return 1;
  }
  return 0;
}

}  // namespace

OPKIT_PRIVATE_EXPORT void* tflite_plugin_create_delegate(
    char** keys, char** values, size_t count, void (*report)(const char*)) try {
  OpkitGetTable* get = [](int32_t) -> const OpkitTable* { return &table; };
  for (size_t i = 0; i < count; ++i) {
    Require(!std::strcmp(keys[i], "library"), "There is no option ", keys[i]);
    BindIn(values[i], get, "opkit_table");
  }
  return new Delegate{const_cast<OpkitTable*>(get(OPKIT_TABLE_VERSION)),
                      Claim,
                      {},
                      kAllowsDynamicTensors,
                      nullptr};
} catch (...) {
  if (report) report(Caught().message());
  return nullptr;
}

OPKIT_PRIVATE_EXPORT void tflite_plugin_destroy_delegate(void* delegate) {
  delete static_cast<Delegate*>(delegate);
}

}  // namespace opkit::internal::litert
