// Compiled into what `load_sources` builds, so that a later build can take
// over. It does for portable ops what _reload/reloadable.cc does for classic
// ops. That file explains the design.
//
// Here an op has one slot for the CPU, whatever the types, and one for each
// GPU kernel, as TensorFlow must place the other types on the CPU.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_RELOADABLE_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_RELOADABLE_H_

#include <unistd.h>

namespace opkit::internal {

struct ReloadConfig {
  char marker[16];
  int64_t process;
  const char** names;
};
OPKIT_PRIVATE_VARIABLE volatile ReloadConfig reload_config = {
    "OPKIT ORDERS 1\n", 0, nullptr};

struct Slot {
  Op* op;
  const Kernel* kernel;  // Null for the CPU.
  int device;
  Message kernel_def;
  Slot* target;
  Text failure;  // Why there is no target.
  // The functions of the slot's own build.
  void (*infer)(const OpkitOp&, Handle context, Handle status);
  Handle (*create)(const OpkitOp&, int device, Bytes node_def, Handle failure);
  KernelFunction* compute;
  void (*destroy)(Handle node);
  Slot* next;
};
OPKIT_PRIVATE_VARIABLE Slot* slots;

// An op's slots for one device are redirected or retired together.
OPKIT_PRIVATE_COLD Slot* SlotOf(const Op& op, int device) {
  Slot* slot = slots;
  while (slot && (slot->op != &op || slot->device != device)) slot = slot->next;
  return slot;
}

inline Slot* TargetOf(Slot* slot) {
  return __atomic_load_n(&slot->target, __ATOMIC_ACQUIRE);
}

OPKIT_PRIVATE_COLD void ShapeFunction(const Op& op, Handle context,
                                      Handle status) {
  Slot* own = SlotOf(op, kOpkitCpu);
  const Slot* slot = own ? TargetOf(own) : nullptr;
  slot ? slot->infer(*slot->op, context, status)
       : InferShapes(op, context, status);
}

// What TensorFlow holds in place of a node. It keeps the nodes of earlier
// builds, as a call may still be running one.
struct Proxy {
  struct Made {
    Slot* slot;
    Handle node;
    Made* earlier;
  };

  // Returns the present build's node, or else sets `failure`.
  OPKIT_PRIVATE_COLD const Made* Update(const TfStatus& failure) {
    pthread_mutex_lock(&mutex);
    Slot* slot = TargetOf(held);
    Made* found = made && made->slot == slot ? made : nullptr;
    if (!slot) {
      tf.SetStatus(failure.handle, Code::kNotFound, held->failure);
    } else if (Handle node = found ? nullptr
                                   : slot->create(*slot->op, slot->device,
                                                  *node_def, failure.handle)) {
      __atomic_store_n(&made, found = new Made{slot, node, made},
                       __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&mutex);
    return found;
  }

  Slot* held;
  Bytes* node_def;
  Made* made = nullptr;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
};

OPKIT_PRIVATE_COLD Handle CreateKernel(Op& op, int device,
                                       Handle construction) {
  const TfStatus status;
  auto* proxy = new Proxy{
      SlotOf(op, device),
      tf.OpKernelConstruction_GetNodeDef(construction, status.handle)};
  if (!proxy->node_def || !proxy->Update(status))
    tf.OpKernelConstruction_Failure(construction, status.handle);
  return proxy;
}

inline void ComputeProxy(Handle kernel, Handle context) {
  Proxy* proxy = static_cast<Proxy*>(kernel);
  const Proxy::Made* made = __atomic_load_n(&proxy->made, __ATOMIC_ACQUIRE);
  if (made->slot != TargetOf(proxy->held)) {
    const TfStatus status;
    if (!(made = proxy->Update(status)))
      return tf.OpKernelContext_Failure(context, status.handle);
  }
  made->slot->compute(made->node, context);
}

OPKIT_PRIVATE_COLD void DeleteProxy(Handle kernel) {
  Proxy* proxy = static_cast<Proxy*>(kernel);
  while (const Proxy::Made* made = proxy->made) {
    made->slot->destroy(made->node);
    proxy->made = made->earlier;
    delete made;
  }
  if (proxy->node_def) tf.DeleteBuffer(proxy->node_def);
  delete proxy;
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD void opkit_register(Slot* slot,
                                                            Text def,
                                                            size_t size) {
  Fields op({def, size}), priority({def, size});
  op.Find(1);
  Message name;
  name.Add(op.bytes);
  Handle builder = KernelBuilder(*slot->op, name.chars, slot->kernel,
                                 ComputeProxy, DeleteProxy);
  void (*set_priority)(Handle, int64_t);
  if (priority.Find(6) && Bind(set_priority, "TF_KernelBuilder_Priority"))
    set_priority(builder, priority.number);
  tf.RegisterKernelBuilder(name.chars, builder, TfStatus().handle);
}

// Replaces TensorFlow's definition of an op, if it has one of that name.
OPKIT_PRIVATE_COLD bool Redefine(Handle builder, Text name, bool has_changed) {
  struct {  // A std::string.
    Bytes text;
    char rest[16];
  } text = {{name, std::strlen(name)}, {}};
  Handle (*registry)(), (*look_up)(Handle, void*);
  void (*finalize)(Handle status, Handle builder, Handle registered);
  // clang-format off
  Bind(registry, "_ZN10tensorflow10OpRegistry6GlobalEv");
  Bind(look_up, "_ZNK10tensorflow10OpRegistry6LookUpERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
  Bind(finalize, "_ZNK10tensorflow12OpDefBuilder8FinalizeEPNS_18OpRegistrationDataE");
  // clang-format on
  Handle registered = look_up(registry(), &text);
  if (registered && has_changed)
    finalize(TfStatus().handle, builder, registered);
  return registered;
}

// Adds a field of a protocol buffer that is under 128 bytes long.
OPKIT_PRIVATE_COLD void AddField(Message& to, int field, Text value) {
  to.Add(static_cast<char>(field << 3 | 2));
  to.Add(static_cast<char>(std::strlen(value))), to.Add(value);
}

OPKIT_PRIVATE_COLD void AddSlot(Op& op, const Kernel* kernel) {
  Slot* slot = new Slot();
  slot->op = &op, slot->kernel = kernel,
  slot->device = kernel ? kOpkitCuda : kOpkitCpu;
  slot->target = slot, slot->next = slots, slots = slot;
  slot->infer = InferShapes, slot->create = NewKernel;
  slot->compute = RunOn(slot->device), slot->destroy = DeleteKernel;
  Message& def = slot->kernel_def;
  AddField(def, 1, op.name), AddField(def, 2, kernel ? "GPU" : "CPU");
  for (int i = 0; i < op.counts[kOpkitAttr] && kernel; ++i) {
    if (!kernel->types[i]) continue;
    const char type[] = {static_cast<char>(kernel->types[i]), 0};
    Message list, value, constraint;
    AddField(list, kOpkitType, type), AddField(value, 1, list.chars);
    AddField(constraint, 1, op.specs[kOpkitAttr][i]->name);
    AddField(constraint, 2, value.chars), AddField(def, 3, constraint.chars);
  }
  for (int i = 0; i < op.counts[kOpkitInput] && kernel; ++i) {
    const OpkitSpec& spec = *op.specs[kOpkitInput][i];
    if (spec.is_constant) AddField(def, 4, spec.name);
  }
  if (!reload_config.process) opkit_register(slot, def.chars, def.size);
}

OPKIT_PRIVATE_COLD void Register(Op& op) {
  Text name = op.name;
  if (reload_config.process && reload_config.process != getpid()) return;
  bool has_changed = true;
  for (Text* names = reload_config.names; names && *names; names += 3) {
    if (!std::strcmp(names[0], op.name))
      name = names[1], has_changed = *names[2];
  }
  Handle builder = OpBuilder(op, name);
  if (!reload_config.process || !Redefine(builder, name, has_changed))
    tf.RegisterOpDefinition(builder, TfStatus().handle);

  if (op.problem) return;

  AddSlot(op, nullptr);
  for (const Kernel* kernel = Own(op.kernels); kernel;
       kernel = Own(kernel->next))
    if (kernel->gpu && CanRun(*kernel)) AddSlot(op, kernel);
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD Slot* opkit_next_slot(Slot* slot,
                                                              Text* def,
                                                              size_t* size) {
  slot = slot ? slot->next : slots;
  if (slot) *def = slot->kernel_def.chars, *size = slot->kernel_def.size;
  return slot;
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD void opkit_redirect(Slot* slot,
                                                            Slot* to) {
  __atomic_store_n(&slot->target, to, __ATOMIC_RELEASE);
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD void opkit_retire(Slot* slot,
                                                          Text message) {
  slot->failure = strdup(message);
  opkit_redirect(slot, nullptr);
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_RELOADABLE_H_
