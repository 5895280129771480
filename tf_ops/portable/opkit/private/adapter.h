// What the adapters share. They take messages and types from op.h, but reach a
// library's ops only through its table.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_ADAPTER_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_ADAPTER_H_

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "opkit/op.h"

namespace opkit::internal {

// A host that keeps its first error.
struct Host : OpkitHost {
  Host() : OpkitHost() { size = sizeof(OpkitHost), fail = Keep; }

  static void Keep(OpkitHost* host, int32_t code, const char* message) {
    Status& status = static_cast<Host*>(host)->status;
    if (status.ok()) status = Status(Code(code), message);
  }
  void Check() const {
    if (!status.ok()) throw status;
  }

  Status status;
};

// Returns the type that has a number in a host's list, or 0.
template <size_t kCount>
int64_t TypeIn(const Type (&types)[kCount], uint64_t number) {
  return static_cast<int64_t>(number < kCount ? types[number] : Type::kAny);
}

constexpr char kMisfit[] = "The model gives it other tensors than it declares";

// A node of some library.
class OwnedNode {
 public:
  // For a GPU, it takes the CPU's kernel if it must.
  OwnedNode(const OpkitTable& of, const OpkitOp& op, bool wants_gpu,
            const OpkitAttr* attrs)
      : table(of) {
    Host tried, host;
    if (wants_gpu) node_ = of.create(&op, kOpkitCuda, attrs, &tried);
    on_gpu = node_;
    if (!node_) node_ = of.create(&op, kOpkitCpu, attrs, &host);
    host.Check();
  }
  OwnedNode(const OwnedNode&) = delete;
  ~OwnedNode() { table.destroy(node_); }

  OpkitNode* get() const { return node_; }
  const OpkitNode* operator->() const { return node_; }

  // For a host that runs a model without knowing the op's declaration. `types`
  // are those of the model's inputs and then outputs.
  void CheckModel(int inputs, const std::vector<int64_t>& types) const {
    const int outputs = static_cast<int>(types.size()) - inputs;
    Require(node_->inputs == inputs && node_->outputs == outputs, kMisfit, ": ",
            inputs, " and ", outputs, " inputs and outputs, for ",
            node_->inputs, " and ", node_->outputs);
    for (size_t i = 0; i < types.size(); ++i) {
      Require(types[i] == node_->types[i], node_->specs[i]->name, " is of ",
              Type(types[i]), " in the model, and must be of ",
              Type(node_->types[i]));
    }
  }

  void Compute(const OpkitTensor* inputs, Host& host) const {
    if (table.compute(node_, inputs, &host)) host.Check();
  }

  const OpkitTable& table;
  bool on_gpu;

 private:
  OpkitNode* node_ = nullptr;
};

// For a host that gives the attrs with each call. It keeps an op's nodes, and
// so its State, until there are too many.
class NodeCache {
 public:
  // `make` returns a new OwnedNode.
  template <typename Make>
  std::shared_ptr<OwnedNode> Find(const std::string& key, const Make& make) {
    const std::lock_guard lock(mutex_);
    if (const auto found = nodes_.find(key); found != nodes_.end())
      return found->second;
    if (nodes_.size() == kMost) nodes_.clear();
    const std::shared_ptr<OwnedNode> made(make());
    return nodes_[key] = made;
  }

 private:
  static constexpr size_t kMost = 256;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<OwnedNode>> nodes_;
};

inline size_t CountOf(const OpkitTensor& tensor) {
  size_t count = 1;
  for (int i = 0; i < tensor.ndim; ++i) count *= tensor.shape[i];
  return count;
}

inline size_t BytesOf(const OpkitTensor& tensor) {
  return CountOf(tensor) * (tensor.dtype.bits / 8);
}

inline bool HasShape(const OpkitTensor& tensor, const OpkitTensor& other) {
  bool same = tensor.ndim == other.ndim;
  for (int i = 0; i < tensor.ndim && same; ++i)
    same = tensor.shape[i] == other.shape[i];
  return same;
}

// Binds a function of a library that is loaded, or throws.
template <typename Function>
void BindIn(const char* library, Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(SymbolIn(library, name));
  if (!function) Fail(Code::kUnimplemented, library, " lacks ", name);
}

}  // namespace opkit::internal

// The standard containers need these two symbols, which only recent systems
// have. An adapter defines them, so that it does not raise a wheel's manylinux
// tag.
#if defined(__GLIBCXX__)
extern "C" {
__attribute__((weak, used)) char __libc_single_threaded = 0;
__attribute__((weak, used)) void _ZSt28__throw_bad_array_new_lengthv() {
  throw std::bad_alloc();
}
}
__asm__(".hidden __libc_single_threaded, _ZSt28__throw_bad_array_new_lengthv");
#endif

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_ADAPTER_H_
