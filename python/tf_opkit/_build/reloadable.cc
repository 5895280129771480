// Linked into what `load_sources` builds, so that a later build can take over.
//
// TensorFlow forgets no op and no kernel. So it gets a Slot in place of each
// kernel's factory, which can be pointed at another build's. A later build
// registers its ops as `opkit_orders` says, and no kernel until it is asked to.
// _live/build.py is the other side of this.
//
// It includes no header of TensorFlow's, which would cost seconds, and so
// declares what it uses by mangled name.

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

#define EXPORT extern "C" __attribute__((visibility("default")))

// The linker sends the library's calls of `symbol` to Name. RealName is the
// original. The build finds the symbols by reading this file.
#define INTERCEPT(symbol, Result, Name, ...)                \
  IMPORT(__real_##symbol, Result, Real##Name, __VA_ARGS__); \
  extern "C" Result Name(__VA_ARGS__) __asm__("__wrap_" #symbol)
#define IMPORT(symbol, Result, Name, ...) \
  extern "C" Result Name(__VA_ARGS__) __asm__(#symbol) LINKAGE

struct Factory {
  virtual void* Create(void* construction) = 0;
  virtual ~Factory() = default;
};
struct Returned {  // A Status or a ResourceHandle, which are returned in
                   // memory.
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
INTERCEPT(_ZN10tensorflow11register_op19OpDefBuilderWrapperclEv, void, RegisterOp, void*);
INTERCEPT(_ZN10tensorflow14kernel_factory17OpKernelRegistrar12InitInternalEPKNS_9KernelDefESt17basic_string_viewIcSt11char_traitsIcEESt10unique_ptrINS0_15OpKernelFactoryESt14default_deleteISA_EE, void, RegisterKernel, void*, void*, std::string_view, std::unique_ptr<Factory>);
INTERCEPT(_ZN10tensorflow11ResourceMgr8DoCreateERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEENS_9TypeIndexES8_PNS_12ResourceBaseEb, Returned, AddResource, void*, void*, void*, void*, void*, bool);
INTERCEPT(_ZN10tensorflow14ResourceHandle21MakeRefCountingHandleEPNS_12ResourceBaseERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_9TypeIndexERKSt6vectorINS_26DtypeAndPartialTensorShapeESaISF_EERKSt8optionalINS_17ManagedStackTraceEE, Returned, MakeHandle, void*, void*, void*, void*, void*);
IMPORT(_ZN10tensorflow10OpRegistry6GlobalEv, void*, GlobalOps);
IMPORT(_ZNK10tensorflow10OpRegistry6LookUpERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE, void*, LookUpOp, void*, const std::string&);
IMPORT(_ZNK10tensorflow12OpDefBuilder8FinalizeEPNS_18OpRegistrationDataE, Returned, FinalizeOp, void*, void*);
IMPORT(_ZNK6google8protobuf11MessageLite17SerializeAsStringB5cxx11Ev, std::string, Serialize, void*);
IMPORT(_ZN3tsl19ParseProtoUnlimitedEPN6google8protobuf11MessageLiteEPKvm, bool, Parse, void*, const void*, size_t);
// clang-format on

// Filled in, in a copy of the file, for every build but a process's first.
struct Orders {
  char marker[16];
  int64_t process;
  const char** names;  // In pairs: an op, and its name in TensorFlow.
};
EXPORT Orders opkit_orders;
Orders opkit_orders = {"OPKIT ORDERS 1\n"};

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

namespace {

// The kernels and resources of this library's own classes that exist now.

struct Object {
  const void* address;
  const void* slot;  // That of a kernel, and null for a resource.
  const char* type;
  Object* next;
};
constexpr size_t kBuckets = 1021;
std::atomic<Object*> objects[kBuckets];
std::mutex objects_mutex;

std::atomic<Object*>& BucketOf(const void* address) {
  return objects[reinterpret_cast<uintptr_t>(address) % kBuckets];
}

void Remember(void* object, const void* slot) {
  auto* vtable = object ? *static_cast<char***>(object) : nullptr;
  if (vtable < (char**)__ehdr_start || vtable >= (char**)_end) return;
  auto* whole = static_cast<char*>(object) + (intptr_t)vtable[-2];
  auto* type = reinterpret_cast<std::type_info*>(vtable[-1]);
  std::lock_guard lock(objects_mutex);
  if (void* memory = malloc(sizeof(Object))) {
    BucketOf(whole) = new (memory)
        Object{whole, slot, type ? type->name() : "?", BucketOf(whole)};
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

struct Slot : Factory {
  void* Create(void* construction) override {
    if (Slot* slot = target) return slot->create_own(slot, construction);
    fail(construction, status);
    return nullptr;
  }

  static void* CreateOwn(Slot* slot, void* construction) {
    slot->used = true;
    void* kernel = slot->own->Create(construction);
    Remember(kernel, slot);
    return kernel;
  }

  // The library whose kernel it is must remember it. The compiler would turn a
  // virtual call into one of this library's copy.
  void* (*create_own)(Slot*, void*) = CreateOwn;
  std::unique_ptr<Factory> own;
  std::string serialized, class_name;
  void* def;  // TensorFlow deletes it, on registering it.
  std::atomic<Slot*> target = this;
  std::atomic<bool> used = false;
  void (*fail)(void* construction, void* status);
  void* status;
  Slot* next;
};
Slot* slots;

const char* name_of_this_op;

}  // namespace

void StartOp(void* builder, std::string op) {
  name_of_this_op = nullptr;
  if (opkit_orders.process == getpid()) {
    for (const char** pair = opkit_orders.names; *pair; pair += 2)
      if (op == pair[0]) name_of_this_op = pair[1];
  }
  RealStartOp(builder, name_of_this_op ? name_of_this_op : std::move(op));
}

void RegisterOp(void* builder) {
  if (!name_of_this_op) {
    if (!opkit_orders.process) RealRegisterOp(builder);
  } else if (void* registered = LookUpOp(GlobalOps(), name_of_this_op)) {
    FinalizeOp(builder, registered);  // For its shape function.
  } else {
    RealRegisterOp(builder);
  }
}

void RegisterKernel(void* registrar, void* def, std::string_view class_name,
                    std::unique_ptr<Factory> factory) {
  if (Serialize && Parse) {
    Slot* slot = new Slot;
    slot->own = std::move(factory);
    slot->serialized = Serialize(slot->def = def);
    slot->class_name = class_name;
    slot->next = slots;
    slots = slot;
    if (opkit_orders.process) return;
    factory.reset(slot);
  }
  RealRegisterKernel(registrar, def, class_name, std::move(factory));
}

// A TypeIndex has a copy constructor, so it is passed by address.
Returned AddResource(void* manager, void* container, void* type, void* name,
                     void* resource, bool owns) {
  Remember(resource, nullptr);
  return RealAddResource(manager, container, type, name, resource, owns);
}

Returned MakeHandle(void* resource, void* device, void* type, void* shapes,
                    void* stack) {
  Remember(resource, nullptr);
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
  Parse(slot->def, def, size);
  RealRegisterKernel(slot, slot->def, slot->class_name,
                     std::unique_ptr<Factory>(slot));
}

EXPORT void opkit_redirect(Slot* slot, Slot* target) { slot->target = target; }

EXPORT void opkit_retire(Slot* slot, void (*fail)(void*, void*), void* status) {
  slot->fail = fail, slot->status = status, slot->target = nullptr;
}

EXPORT bool opkit_was_used(Slot* slot) { return slot->used; }

// Lists the types of a slot's living kernels or, for null, of living resources.
EXPORT size_t opkit_alive(Slot* slot, const char** types, size_t most) {
  std::lock_guard lock(objects_mutex);
  size_t count = 0;
  for (Object* object : objects) {
    for (; object && count < most; object = object->next)
      if (object->slot == slot) types[count++] = object->type;
  }
  return count;
}
