// Compiled into what `load_sources` builds, so that a later build can take
// over. It offers what _build/reloadable.cc does for classic ops, and says
// there why.
//
// Here a slot is a whole op, with one kernel for all types.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_RELOADABLE_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_RELOADABLE_H_

#include <unistd.h>

namespace opkit::internal {

struct Orders {
  char marker[16];
  int64_t process;
  const char** names;
};
OPKIT_PRIVATE_VARIABLE volatile Orders orders = {"OPKIT ORDERS 1\n", 0,
                                                 nullptr};

struct Slot {
  Op* op;
  char kernel_def[128];
  size_t kernel_def_size;
  Slot* target;
  // Those of the slot's own build.
  Handle (*create)(const Op&, Handle construction);
  void (*compute)(Handle node, Handle context);
  void (*destroy)(Handle node);
  int64_t made, alive;
  void (*fail)(Handle construction, Handle status);
  Handle status;
  Slot* next;
};
OPKIT_PRIVATE_VARIABLE Slot* slots;

struct Instance {
  Slot* slot;
  Handle node;
};

OPKIT_PRIVATE_COLD Handle Create(Op& op, Handle construction) {
  Slot* held = slots;
  while (held->op != &op) held = held->next;
  Slot* slot = __atomic_load_n(&held->target, __ATOMIC_ACQUIRE);
  if (!slot) return held->fail(construction, held->status), nullptr;
  __atomic_fetch_add(&slot->made, 1, __ATOMIC_RELAXED);
  __atomic_fetch_add(&slot->alive, 1, __ATOMIC_RELAXED);
  return new Instance{slot, slot->create(*slot->op, construction)};
}

inline void ComputeInstance(Handle kernel, Handle context) {
  const Instance* instance = static_cast<Instance*>(kernel);
  instance->slot->compute(instance->node, context);
}

OPKIT_PRIVATE_COLD void DeleteInstance(Handle kernel) {
  if (const Instance* instance = static_cast<Instance*>(kernel)) {
    instance->slot->destroy(instance->node);
    __atomic_fetch_sub(&instance->slot->alive, 1, __ATOMIC_RELAXED);
    delete instance;
  }
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD void opkit_register(Slot* slot,
                                                            Text def,
                                                            size_t size) {
  Fields op({def, size}), priority({def, size});
  op.Find(1);
  Message name;
  name.Add(op.bytes);
  Handle builder = tf.NewKernelBuilder(name.chars, "CPU", slot->op->create,
                                       ComputeInstance, DeleteInstance);
  void (*set_priority)(Handle, int64_t);
  if (priority.Find(6) && Bind(set_priority, "TF_KernelBuilder_Priority"))
    set_priority(builder, priority.number);
  tf.RegisterKernelBuilder(name.chars, builder, TfStatus().handle);
}

// Puts a definition in the place of TensorFlow's, if that has one of the name.
OPKIT_PRIVATE_COLD bool Redefine(Handle builder, Text name) {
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
  if (registered) finalize(TfStatus().handle, builder, registered);
  return registered;
}

OPKIT_PRIVATE_COLD void Register(Op& op) {
  Text name = op.name;
  if (orders.process && orders.process != getpid()) return;
  for (Text* pair = orders.names; pair && *pair; pair += 2)
    if (!std::strcmp(pair[0], op.name)) name = pair[1];
  Handle builder = OpBuilder(op, name);
  if (!orders.process || !Redefine(builder, name))
    tf.RegisterOpDefinition(builder, TfStatus().handle);

  if (op.problem) return;

  Slot* slot = new Slot();
  slot->op = &op, slot->target = slot, slot->next = slots, slots = slot;
  slot->create = CreateNode, slot->compute = Compute,
  slot->destroy = DeleteNode;
  const int size = static_cast<int>(std::strlen(op.name));
  slot->kernel_def_size =
      std::snprintf(slot->kernel_def, sizeof slot->kernel_def,
                    "\n%c%s\x12\3CPU", size, op.name);
  if (!orders.process)
    opkit_register(slot, slot->kernel_def, slot->kernel_def_size);
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD Slot* opkit_next_slot(Slot* slot,
                                                              Text* def,
                                                              size_t* size) {
  slot = slot ? slot->next : slots;
  if (slot) *def = slot->kernel_def, *size = slot->kernel_def_size;
  return slot;
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD void opkit_redirect(Slot* slot,
                                                            Slot* to) {
  __atomic_store_n(&slot->target, to, __ATOMIC_RELEASE);
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD void opkit_retire(
    Slot* slot, void (*fail)(Handle, Handle), Handle status) {
  slot->fail = fail, slot->status = status;
  opkit_redirect(slot, nullptr);
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD bool opkit_was_used(Slot* slot) {
  return slot->made;
}

OPKIT_PRIVATE_EXPORT OPKIT_PRIVATE_COLD size_t opkit_alive(Slot* slot, Text*,
                                                           size_t most) {
  const size_t alive = slot ? slot->alive : 0;
  return alive < most ? alive : most;
}

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_RELOADABLE_H_
