#include <vector>

#include "opkit/op.h"
#include "tf_ops/portable/xla/calls.h"
#include "tf_ops/portable/xla/format2.h"

namespace opkit::internal::xla {
namespace {

// An op's code. It is never freed, as a call may be running it.
struct Served {
  const OpkitTable* table;
  const OpkitOp* op;
  format2::Function* old_function;
  std::string old_name;
  std::string
      defaults;        // A NodeDef, for the attrs that an export is older than.
  NodeCache nodes[2];  // For the CPU, and for a GPU.
};

std::mutex served_mutex;
auto& served = *new std::unordered_map<std::string, Served*>;

void Serve(const char* name, Served* code) {
  const std::lock_guard lock(served_mutex);
  served[name] = code;
}

Served& Find(Bytes name) {
  const std::lock_guard lock(served_mutex);
  const auto found = served.find({name.data, name.size});
  if (found == served.end()) Fail(Code::kNotFound, name, " is not loaded");
  return *found->second;
}

int TakeOutput(OpkitHost* host, int32_t output, int32_t, OpkitTensor* wanted) {
  auto& call = *static_cast<CustomCall*>(host);
  const OpkitTensor& given = call.tensors.all[call.inputs + output];
  if (HasShape(given, *wanted)) return wanted->data = given.data, true;
  host->fail(
      host, static_cast<int>(Code::kFailedPrecondition),
      "An output had another shape when this was compiled. Compile it again");
  return false;
}

// Copies through the CPU's memory whatever a kernel needs there.
void ComputeBesideGpu(const OwnedNode& node, CustomCall& call) {
  const int count = call.inputs + call.outputs;
  std::vector<void*> on_gpu(count);
  bool has_copies = false;
  for (int i = 0; i < count; ++i) {
    OpkitTensor& tensor = call.tensors.all[i];
    if (node.on_gpu && !node->specs[i]->is_constant) continue;
    const size_t bytes = BytesOf(tensor);
    on_gpu[i] = std::exchange(tensor.data, call.tensors.arena.Take(bytes));
    tensor.device_type = kOpkitCpu, tensor.device_id = 0, has_copies = true;
    if (i < call.inputs && bytes)
      Driver::Check(
          Driver::Get().to_host(tensor.data, on_gpu[i], bytes, call.stream));
  }
  if (has_copies) Driver::Check(Driver::Get().wait(call.stream));
  node.Compute(call.tensors.all, call);
  if (node.on_gpu) return;
  for (int i = call.inputs; i < count; ++i) {
    const OpkitTensor& tensor = call.tensors.all[i];
    if (const size_t bytes = BytesOf(tensor))
      Driver::Check(
          Driver::Get().to_gpu(on_gpu[i], tensor.data, bytes, call.stream));
  }
  Driver::Check(Driver::Get().wait(call.stream));  // The copies are freed next.
}

}  // namespace

const Driver& Driver::Get() {
  static const Driver driver = [] {
    constexpr char kLibrary[] = "libcuda.so.1";
    Driver found;
    BindIn(kLibrary, found.current_device, "cuCtxGetDevice");
    BindIn(kLibrary, found.to_host, "cuMemcpyDtoHAsync_v2");
    BindIn(kLibrary, found.to_gpu, "cuMemcpyHtoDAsync_v2");
    BindIn(kLibrary, found.wait, "cuStreamSynchronize");
    BindIn(kLibrary, found.allocate, "cuMemAllocAsync");
    BindIn(kLibrary, found.free, "cuMemFreeAsync");
    return found;
  }();
  return driver;
}

void Driver::Check(int result) {
  if (result) Fail(Code::kInternal, "CUDA's driver gave the error ", result);
}

void CustomCall::Run(Bytes name, Bytes node_def) {
  Served& code = Find(name);
  if (code.old_function)
    return format2::Run(code.old_function, code.old_name.c_str(), node_def,
                        *this);
  std::string key(node_def.data, node_def.size);
  int device = 0;
  if (is_on_gpu) {
    // A State may hold a GPU's memory, so each GPU has its own nodes.
    Driver::Check(Driver::Get().current_device(&device));
    key += static_cast<char>(device);
  }
  const auto node = code.nodes[is_on_gpu].Find(key, [&] {
    NodeAttrs read;
    read.ReadNode(*code.op, {code.defaults.data(), code.defaults.size()});
    read.ReadNode(*code.op, node_def);
    return new OwnedNode(*code.table, *code.op, is_on_gpu, read.attrs);
  });
  if ((*node)->inputs != inputs || (*node)->outputs != outputs)
    Fail(Code::kInternal, "Wrong number of operands for ", code.op->name);
  for (int i = 0; i < inputs + outputs; ++i) {
    tensors.all[i].dtype = (*node)->dtypes[i];
    tensors.all[i].device_id = device;
    // JAX, which may have no int64, gives a constant of those as pairs of
    // int32.
    if ((*node)->specs[i]->is_constant)
      tensors.all[i].ndim = (*node)->specs[i]->rank;
  }
  allocate = TakeOutput;
  count_threads = [](OpkitHost* host) {
    return static_cast<CustomCall*>(host)->pool.threads;
  };
  parallel_for = [](OpkitHost* host, int64_t n, int64_t threads, Range* range,
                    const void* work) {
    ShareLoop(static_cast<CustomCall*>(host)->pool, threads, n, false, range,
              work);
  };
  is_on_gpu ? ComputeBesideGpu(*node, *this)
            : node->Compute(tensors.all, *this);
}

// Gives the code for a name, in place of any that a compiled function has run.
OPKIT_PRIVATE_EXPORT void opkit_xla_serve(const char* name,
                                          const OpkitTable* table,
                                          const OpkitOp* op,
                                          const char* defaults, size_t size) {
  Serve(name, new Served{table, op, nullptr, "", {defaults, size}, {}});
}

OPKIT_PRIVATE_EXPORT void opkit_xla_serve_format2(const char* name,
                                                  format2::Function* function,
                                                  const char* op) {
  Serve(name, new Served{nullptr, nullptr, function, op, "", {}});
}

}  // namespace opkit::internal::xla
