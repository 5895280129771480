// Tells op_streams.cc the stream of each GPU on which a classic op's kernel is
// created.
//
// The library's calls to three TensorFlow functions bind to the hidden
// definitions here, so no kernel class has to be changed or wrapped.

#include "tensorflow/core/framework/op_kernel.h"

#include <dlfcn.h>
#include <memory>
#include <string_view>
#include <utility>

#include "xla/stream_executor/stream.h"

namespace tf = ::tensorflow;

#define HIDDEN extern "C" __attribute__((visibility("hidden")))

// A library that never calls the CUDA runtime may lack this function. It is not
// declared hidden, as gold would then give it a non-null address.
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

// RTLD_DEFAULT also searches the libraries that this library links to.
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

// Kernels that use the C API are constructed inside TensorFlow, so these
// wrappers record the device when such a kernel asks for its tensors.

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
