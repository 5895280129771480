// Linked into what `load_sources` builds, so that a later build can take over.
//
// TensorFlow cannot unregister an op or a kernel. So it gets a Slot in place of
// each kernel's factory, a Proxy in place of each kernel, and a ShapeFunction
// in place of each op's own. All three can be pointed at another build. A later
// build registers its ops as `opkit_reload_config` says, and no kernel until it
// is asked to. _reload/slots.py calls the exported functions.

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <string_view>
#include <typeinfo>
#include <unistd.h>
#include <vector>

#include "tensorflow/core/framework/node_properties.h"
#include "tensorflow/core/framework/variant.h"

namespace tf = ::tensorflow;

// As in dataset.h, which would take seconds to compile.
namespace tensorflow::data {
class DatasetBase;
absl::Status GetDatasetFromVariantTensor(const Tensor&, DatasetBase**);
}  // namespace tensorflow::data

#ifdef __clang__
#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))

// The linker sends the library's calls of `symbol` to Name. RealName is the
// original. The build finds the symbols by reading this file.
#define INTERCEPT(symbol, Result, Name, ...)                \
  IMPORT(__real_##symbol, Result, Real##Name, __VA_ARGS__); \
  extern "C" Result Name(__VA_ARGS__) __asm__("__wrap_" #symbol)
#define IMPORT(symbol, Result, Name, ...) \
  extern "C" Result Name(__VA_ARGS__) __asm__(#symbol) LINKAGE

using Factory = tf::kernel_factory::OpKernelFactory;
// Stands for a Status or a ResourceHandle, which are returned in memory.
struct Returned {
  Returned(Returned&&);
  ~Returned() {}
  uintptr_t first;
};

// clang-format off
#define LINKAGE
INTERCEPT(_ZdlPv, void, Delete, void*);
INTERCEPT(_ZdlPvm, void, DeleteSized, void*, size_t);
INTERCEPT(_ZdlPvSt11align_val_t, void, DeleteAligned, void*, size_t);
INTERCEPT(_ZdlPvmSt11align_val_t, void, DeleteSizedAligned, void*, size_t, size_t);
#undef LINKAGE
#define LINKAGE __attribute__((weak))  // A later TensorFlow may lack one.
INTERCEPT(_ZN10tensorflow12OpDefBuilderC1ENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE, void, StartOp, void*, std::string);
INTERCEPT(_ZN10tensorflow11register_op19OpDefBuilderWrapperclEv, void, RegisterOp, tf::OpDefBuilder*);
INTERCEPT(_ZN10tensorflow14kernel_factory17OpKernelRegistrar12InitInternalEPKNS_9KernelDefESt17basic_string_viewIcSt11char_traitsIcEESt10unique_ptrINS0_15OpKernelFactoryESt14default_deleteISA_EE, void, RegisterKernel, void*, tf::KernelDef*, std::string_view, std::unique_ptr<Factory>);
INTERCEPT(_ZN10tensorflow11ResourceMgr8DoCreateERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_9TypeIndexES8_PNS_12ResourceBaseEb, Returned, AddResource, void*, void*, void*, void*, void*, bool);
INTERCEPT(_ZN10tensorflow14ResourceHandle21MakeRefCountingHandleEPNS_12ResourceBaseERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_9TypeIndexERKSt6vectorINS_26DtypeAndPartialTensorShapeESaISF_EERKSt8optionalINS_17ManagedStackTraceEE, Returned, MakeHandle, void*, void*, void*, void*, void*);
// clang-format on

// Before it loads a later build, slots.py finds this by its marker in a copy of
// the file, and fills it in. In a process's first build it stays empty.
struct ReloadConfig {
  char marker[16];
  int64_t process;
  // Three strings for each op: its name in the sources, its name in TensorFlow,
  // and "" unless its OpDef has changed.
  const char** names;
};
EXPORT ReloadConfig opkit_reload_config;
ReloadConfig opkit_reload_config = {"OPKIT ORDERS 1\n"};

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

// In a CUDA build, from tf_ops/streams.
extern "C" __attribute__((weak)) void opkit_note_device(const tf::DeviceBase*);

// `opkit debug` leaves this namespace's frames out of its stacks.
namespace opkit {

// Outside the unnamed namespace, so that a build recognizes the ShapeFunction
// that an earlier build registered.
struct ShapeFunction {
  absl::Status operator()(
      tf::shape_inference::InferenceContext* context) const {
    const tf::OpShapeInferenceFn& function = **present;
    return function ? function(context)
                    : tf::shape_inference::UnknownShape(context);
  }
  std::atomic<const tf::OpShapeInferenceFn*>* present;
};

namespace {

// The resources and datasets of this library's own classes that exist now.

struct Object {
  const void* address;
  const char* type;
  Object* next;
};
constexpr size_t kBuckets = 1021;
std::atomic<Object*> objects[kBuckets];
std::mutex objects_mutex;

std::atomic<Object*>& BucketOf(const void* address) {
  return objects[reinterpret_cast<uintptr_t>(address) % kBuckets];
}

void Remember(void* object) {
  auto* vtable = object ? *static_cast<char***>(object) : nullptr;
  if (vtable < (char**)__ehdr_start || vtable >= (char**)_end) return;
  auto* whole = static_cast<char*>(object) + (intptr_t)vtable[-2];
  auto* type = reinterpret_cast<std::type_info*>(vtable[-1]);
  std::lock_guard lock(objects_mutex);
  for (Object* known = BucketOf(whole); known; known = known->next)
    if (known->address == whole) return;
  if (void* memory = malloc(sizeof(Object))) {
    BucketOf(whole) =
        new (memory) Object{whole, type ? type->name() : "?", BucketOf(whole)};
  }
}

void Forget(const void* address) {
  auto& bucket = BucketOf(address);
  if (!bucket.load(std::memory_order_relaxed)) return;
  std::lock_guard lock(objects_mutex);
  Object* first = bucket;
  for (Object** link = &first; Object* object = *link;) {
    if (object->address == address) {
      *link = object->next;
      free(object);
    } else {
      link = &object->next;
    }
  }
  bucket = first;
}

// The other variants that its kernels returned. A variant is dead once this
// list holds the only reference to it.
auto& variants = *new std::vector<tf::Tensor>;
std::mutex variants_mutex;

void ForgetDeadVariants() {
  const auto is_dead = [](const tf::Tensor& x) { return x.RefCountIsOne(); };
  variants.erase(std::remove_if(variants.begin(), variants.end(), is_dead),
                 variants.end());
}

void RememberVariants(tf::OpKernelContext* context) {
  for (int i = 0; i < context->num_outputs(); ++i) {
    const tf::Tensor* output = context->mutable_output(i);
    if (!output || output->dtype() != tf::DT_VARIANT || !output->NumElements())
      continue;
    const std::string type =
        static_cast<tf::Variant*>(output->data())->TypeName();
    tf::data::DatasetBase* dataset;
    if (type == "tensorflow::DatasetVariantWrapper") {
      if (tf::data::GetDatasetFromVariantTensor(*output, &dataset).ok())
        Remember(dataset);
    } else if (type != "tensorflow::TensorList") {
      // A second reference to a TensorList would make each change copy it.
      std::lock_guard lock(variants_mutex);
      ForgetDeadVariants();
      const auto is_same = [&](const tf::Tensor& x) {
        return x.SharesBufferWith(*output);
      };
      if (std::none_of(variants.begin(), variants.end(), is_same))
        variants.push_back(*output);
    }
  }
}

struct Slot : Factory {
  tf::OpKernel* Create(tf::OpKernelConstruction* construction) override {
    if (Slot* slot = target) return slot->create_own(slot, construction);
    construction->CtxFailure(absl::NotFoundError(failure.load()));
    return nullptr;
  }

  static tf::OpKernel* CreateOwn(Slot*, tf::OpKernelConstruction*);

  // The library that defines a kernel must make its Proxy. The compiler would
  // turn a virtual call into one of this library's copy.
  tf::OpKernel* (*create_own)(Slot*, tf::OpKernelConstruction*) = CreateOwn;
  std::unique_ptr<Factory> own;
  std::string serialized, class_name;
  tf::KernelDef* def;  // TensorFlow deletes it, on registering it.
  std::atomic<Slot*> target = this;
  std::atomic<const char*> failure = "";
  Slot* next;
};
Slot* slots;

// Runs its slot's kernel until that is dropped. Then it asks TensorFlow for the
// present one, which is a later build's Proxy.
class Proxy final : public tf::AsyncOpKernel {
 public:
  Proxy(Slot* slot, tf::OpKernelConstruction* construction, tf::OpKernel* own)
      : AsyncOpKernel(construction, own->is_deferred()),
        slot_(slot),
        device_type_(construction->device_type()),
        graph_version_(construction->graph_def_version()),
        is_async_(own->AsAsync()),
        is_expensive_(own->IsExpensive()),
        has_variants_(std::count(output_types().begin(), output_types().end(),
                                 tf::DT_VARIANT)) {
    Kernel kernel(own);
    std::lock_guard lock(all_mutex_);
    if (slot->target == slot) kernel_ = kernel;
    if ((next_ = all_)) next_->link_ = &next_;
    all_ = this;
  }

  ~Proxy() override {
    std::lock_guard lock(all_mutex_);
    if ((*link_ = next_)) next_->link_ = link_;
  }

  // Drops the kernels of one slot or, for null, of all.
  static void Drop(const Slot* slot) {
    std::vector<Kernel> dropped;  // It is destroyed after the locks.
    std::lock_guard all_lock(all_mutex_);
    for (Proxy* proxy = all_; proxy; proxy = proxy->next_) {
      if (slot && proxy->slot_ != slot) continue;
      std::lock_guard lock(proxy->mutex_);
      std::vector<Kernel> kernels = std::move(proxy->running_);
      kernels.push_back(std::move(proxy->kernel_));
      // A kernel with threads of its own cannot be destroyed by one of them.
      for (Kernel& kernel : kernels)
        (kernel.use_count() > 1 ? proxy->running_ : dropped)
            .push_back(std::move(kernel));
    }
  }

  bool IsExpensive() override { return is_expensive_; }

  // OP_REQUIRES ends the process if it finds an asynchronous kernel.
  AsyncOpKernel* AsAsync() override {
    return is_async_ && in_compute_ != this ? this : nullptr;
  }

  void Compute(tf::OpKernelContext* context) override {
    if (const Kernel kernel = Present(context)) Run(*kernel, context);
  }

  void ComputeAsync(tf::OpKernelContext* context, DoneCallback done) override {
    Kernel kernel = Present(context);
    if (AsyncOpKernel* async = kernel ? kernel->AsAsync() : nullptr) {
      return async->ComputeAsync(context,
                                 [this, context, kernel = std::move(kernel),
                                  done = std::move(done)]() mutable {
                                   if (has_variants_) RememberVariants(context);
                                   kernel.reset();
                                   done();
                                 });
    }
    if (kernel) Run(*kernel, context);
    kernel.reset();
    done();
  }

 private:
  using Kernel = std::shared_ptr<tf::OpKernel>;

  void Run(tf::OpKernel& kernel, tf::OpKernelContext* context) {
    const Proxy* outer = std::exchange(in_compute_, this);
    kernel.Compute(context);
    in_compute_ = outer;
    if (has_variants_) RememberVariants(context);
  }

  // Returns null if it has failed the call.
  Kernel Present(tf::OpKernelContext* context) {
    if (std::lock_guard lock(mutex_); kernel_) return kernel_;
    std::shared_ptr<const tf::NodeProperties> node;
    tf::OpKernel* made = nullptr;
    absl::Status status = tf::NodeProperties::CreateFromNodeDef(
        def(), tf::OpRegistry::Global(), &node);
    if (status.ok()) {
      status = tf::CreateOpKernel(
          device_type_, context->device(), context->device()->GetAllocator({}),
          context->function_library(), context->resource_manager(), node,
          graph_version_, &made);
    }
    const Kernel kernel(made);
    if (status.ok() && device_type_ != tf::DeviceType(tf::DEVICE_CPU) &&
        (made->input_memory_types() != input_memory_types() ||
         made->output_memory_types() != output_memory_types())) {
      status = absl::FailedPreconditionError(
          "A reload changed the HostMemory of " + type_string() +
          ". Make again what calls it.");
    }
    if (!status.ok()) return context->CtxFailure(status), nullptr;
    std::lock_guard lock(mutex_);
    return kernel_ ? kernel_ : kernel_ = kernel;
  }

  static inline std::mutex all_mutex_;
  static inline Proxy* all_;
  static inline thread_local const Proxy* in_compute_;

  Slot* const slot_;
  const tf::DeviceType device_type_;
  const int graph_version_;
  const bool is_async_, is_expensive_, has_variants_;
  Proxy *next_, **link_ = &all_;
  std::mutex mutex_;
  Kernel kernel_;
  std::vector<Kernel> running_;  // Dropped in the middle of a call.
};

tf::OpKernel* Slot::CreateOwn(Slot* slot,
                              tf::OpKernelConstruction* construction) {
  if (opkit_note_device) opkit_note_device(construction->device());
  tf::OpKernel* kernel = slot->own->Create(construction);
  // XLA's kernels last only while it compiles.
  if (!kernel || !construction->status().ok() ||
      !construction->device_type().type_string().rfind("XLA_", 0))
    return kernel;
  return new Proxy(slot, construction, kernel);
}

// The entry of `opkit_reload_config.names` for the op that is being registered.
const char** current_op;

}  // namespace
}  // namespace opkit

using namespace opkit;

void StartOp(void* builder, std::string op) {
  current_op = nullptr;
  if (opkit_reload_config.process == getpid()) {
    for (const char** names = opkit_reload_config.names; *names; names += 3)
      if (op == names[0]) current_op = names;
  }
  RealStartOp(builder, current_op ? current_op[1] : std::move(op));
}

void RegisterOp(tf::OpDefBuilder* builder) {
  if (opkit_reload_config.process && !current_op) return;
  auto* own = new tf::OpRegistrationData;  // It is never freed.
  const absl::Status status = builder->Finalize(own);
  auto* registry = tf::OpRegistry::Global();
  if (auto* known = const_cast<tf::OpRegistrationData*>(
          current_op ? registry->LookUp(current_op[1]) : nullptr)) {
    *known->shape_inference_fn.target<ShapeFunction>()->present =
        &own->shape_inference_fn;
    if (*current_op[2]) known->op_def = own->op_def;
    if (known->type_ctor || own->type_ctor) known->type_ctor = own->type_ctor;
    if (known->fwd_type_fn || own->fwd_type_fn)
      known->fwd_type_fn = own->fwd_type_fn;
    return;
  }
  registry->Register([own, status](tf::OpRegistrationData* data) {
    *data = *own;
    data->shape_inference_fn =
        ShapeFunction{new std::atomic<const tf::OpShapeInferenceFn*>(
            &own->shape_inference_fn)};
    return status;
  });
}

void RegisterKernel(void* registrar, tf::KernelDef* def,
                    std::string_view class_name,
                    std::unique_ptr<Factory> factory) {
  Slot* slot = new Slot;
  slot->own = std::move(factory);
  slot->serialized = (slot->def = def)->SerializeAsString();
  slot->class_name = class_name;
  slot->next = slots;
  slots = slot;
  if (!opkit_reload_config.process)
    RealRegisterKernel(registrar, def, class_name,
                       std::unique_ptr<Factory>(slot));
}

// A TypeIndex has a copy constructor, so it is passed by address.
Returned AddResource(void* manager, void* container, void* type, void* name,
                     void* resource, bool owns) {
  Remember(resource);
  return RealAddResource(manager, container, type, name, resource, owns);
}

Returned MakeHandle(void* resource, void* device, void* type, void* shapes,
                    void* stack) {
  Remember(resource);
  return RealMakeHandle(resource, device, type, shapes, stack);
}

void Delete(void* p) { Forget(p), RealDelete(p); }
void DeleteSized(void* p, size_t n) { Forget(p), RealDeleteSized(p, n); }
void DeleteAligned(void* p, size_t a) { Forget(p), RealDeleteAligned(p, a); }
void DeleteSizedAligned(void* p, size_t n, size_t a) {
  Forget(p), RealDeleteSizedAligned(p, n, a);
}

// Returns the slot after `slot`, or the first after null, and its KernelDef.
EXPORT Slot* opkit_next_slot(Slot* slot, const char** def, size_t* size) {
  slot = slot ? slot->next : slots;
  if (slot) *def = slot->serialized.data(), *size = slot->serialized.size();
  return slot;
}

// Gives TensorFlow a slot that was held back, with another KernelDef.
EXPORT void opkit_register(Slot* slot, const char* def, size_t size) {
  slot->def->ParseFromString(std::string(def, size));
  RealRegisterKernel(slot, slot->def, slot->class_name,
                     std::unique_ptr<Factory>(slot));
}

EXPORT void opkit_redirect(Slot* slot, Slot* target) {
  slot->target = target;
  Proxy::Drop(slot);
}

EXPORT void opkit_retire(Slot* slot, const char* message) {
  slot->failure = strdup(message);
  opkit_redirect(slot, nullptr);
}

EXPORT void opkit_drop_kernels() { Proxy::Drop(nullptr); }

// Lists the types of the resources, datasets and other variants that are alive.
EXPORT size_t opkit_alive(const char** types, size_t most) {
  size_t count = 0;
  std::lock_guard variants_lock(variants_mutex);
  ForgetDeadVariants();
  for (const tf::Tensor& tensor : variants) {
    const auto* variant = static_cast<tf::Variant*>(tensor.data());
    if (count < most && !variant->is_empty())
      types[count++] = variant->TypeId().name();
  }
  std::lock_guard lock(objects_mutex);
  for (Object* object : objects) {
    for (; object && count < most; object = object->next)
      types[count++] = object->type;
  }
  return count;
}
