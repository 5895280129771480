// The private parts of TensorFlow that a library uses.
//
// A line gives the first and the last minor version on which it has been
// tested, a member of `Extras` in c_api.h, and that member's symbol or value.
//
// tf_opkit gives Linux's text to the libraries that were built with another, so
// the format must stay. A name also stands for the signature and the layouts
// that c_api.h has for it. If a new TensorFlow changes those, use a new name:
// older libraries ignore it.

#ifndef TF_OPS_PORTABLE_OPKIT_PRIVATE_BINDINGS_H_
#define TF_OPS_PORTABLE_OPKIT_PRIVATE_BINDINGS_H_

#include "opkit/private/macros.h"

namespace opkit::internal {

#if defined(__linux__)
OPKIT_PRIVATE_VARIABLE constexpr char kBindings[] = R"(
16 22 cpu_of _ZNK10tensorflow15OpKernelContext12eigen_deviceIN5Eigen16ThreadPoolDeviceEEERKT_v
16 22 gpu_of _ZNK10tensorflow15OpKernelContext12eigen_deviceIN5Eigen9GpuDeviceEEERKT_v
16 22 input _ZNK10tensorflow15OpKernelContext5inputEi
16 22 data _ZNK10tensorflow6Tensor4dataEv
16 22 dim_size _ZNK10tensorflow15TensorShapeBaseINS_11TensorShapeEE8dim_sizeEi
16 22 forward _ZN10tensorflow15OpKernelContext34forward_input_to_output_with_shapeEiiRKNS_11TensorShapeEPPNS_6TensorE
16 22 allocate _ZN10tensorflow15OpKernelContext15allocate_outputEiRKNS_11TensorShapeEPPNS_6TensorE
16 22 constant_shape _ZN10tensorflow15shape_inference16InferenceContext24MakeShapeFromShapeTensorEiPNS0_11ShapeHandleE
16 22 constant_dim _ZN10tensorflow15shape_inference16InferenceContext21MakeDimForScalarInputEiPNS0_15DimensionHandleE
16 22 find_attr _ZNK10tensorflow9AttrSlice4FindESt17basic_string_viewIcSt11char_traitsIcEE
16 22 serialize _ZN10tensorflow15MessageToBufferERKN6google8protobuf11MessageLiteEP9TF_Buffer
16 20 attrs_offset 344
21 22 attrs_offset 352
)";
#elif defined(_WIN32)
OPKIT_PRIVATE_VARIABLE constexpr char kBindings[] = R"(
16 22 cpu_of ??$eigen_device@UThreadPoolDevice@Eigen@@@OpKernelContext@tensorflow@@QEBAAEBUThreadPoolDevice@Eigen@@XZ
)";
#else  // Nothing has been tested on macOS.
OPKIT_PRIVATE_VARIABLE constexpr char kBindings[] = "";
#endif

}  // namespace opkit::internal

#endif  // TF_OPS_PORTABLE_OPKIT_PRIVATE_BINDINGS_H_
