// Tells op_streams.cc the stream of each GPU that a classic op is made for.
//
// The library's calls of three of TensorFlow's functions bind to the hidden
// ones here, so no kernel class has to change or to be wrapped.

#include "tensorflow/core/framework/op_kernel.h"

#include <dlfcn.h>
#include <memory>
#include <string_view>
#include <utility>

#include "xla/stream_executor/stream.h"

namespace tf = ::tensorflow;

#define HIDDEN extern "C" __attribute__((visibility("hidden")))

// A library that never calls CUDA's runtime may lack it. If it were hidden here
// too, gold would then give it an address that is not null.
extern "C" __attribute__((weak)) void opkit_add_stream(int device,
                                                       void* stream);

// _reload/reloadable.cc calls it too, for the kernels of a later build.
HIDDEN void opkit_note_device(const tf::DeviceBase* device) {
  const auto* gpu =
      device ? device->tensorflow_accelerator_device_info() : nullptr;
  if (opkit_add_stream && gpu && gpu->stream && gpu->gpu_id >= 0 &&
      device->attributes().device_type() == tf::DEVICE_GPU) {
    opkit_add_stream(gpu->gpu_id,
                     gpu->stream->platform_specific_handle().stream);
  }
}

namespace {

using Factory = tf::kernel_factory::OpKernelFactory;

struct NotingFactory : Factory {
  tf::OpKernel* Create(tf::OpKernelConstruction* construction) override {
    opkit_note_device(construction->device());
    return own->Create(construction);
  }
  std::unique_ptr<Factory> own;
};

// This searches what the library links to as well.
template <typename Function>
Function* InTensorFlow(Function*, const char* symbol) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, symbol));
}

}  // namespace

// clang-format off
#define REGISTER "_ZN10tensorflow14kernel_factory17OpKernelRegistrar12InitInternalEPKNS_9KernelDefESt17basic_string_viewIcSt11char_traitsIcEESt10unique_ptrINS0_15OpKernelFactoryESt14default_deleteISA_EE"
// clang-format on
HIDDEN void Register(void*, const tf::KernelDef*, std::string_view,
                     std::unique_ptr<Factory>) __asm__(REGISTER);

void Register(void* registrar, const tf::KernelDef* def,
              std::string_view class_name, std::unique_ptr<Factory> factory) {
  if (def->device_type() == tf::DEVICE_GPU ||
      def->device_type() == tf::DEVICE_DEFAULT) {
    auto noting = std::make_unique<NotingFactory>();
    noting->own = std::exchange(factory, nullptr);
    factory = std::move(noting);
  }
  static auto* const real = InTensorFlow(Register, REGISTER);
  real(registrar, def, class_name, std::move(factory));
}

// TensorFlow itself makes the kernels of its C API, so these note the device as
// such a kernel asks for its tensors.

HIDDEN void TF_GetInput(tf::OpKernelContext* context, int index, void* tensor,
                        void* status) {
  opkit_note_device(context->device());
  static auto* const real = InTensorFlow(TF_GetInput, "TF_GetInput");
  real(context, index, tensor, status);
}

HIDDEN void* TF_AllocateOutput(tf::OpKernelContext* context, int index,
                               int type, const int64_t* dims, int rank,
                               size_t bytes, void* status) {
  opkit_note_device(context->device());
  static auto* const real =
      InTensorFlow(TF_AllocateOutput, "TF_AllocateOutput");
  return real(context, index, type, dims, rank, bytes, status);
}
