// A library with the op TEST_OP. Two of these have something else in common: a
// variant type, a gradient, or the names of their classes.

#include "tensorflow/core/framework/op_kernel.h"

#define QUOTE_(x) #x
#define QUOTE(x) QUOTE_(x)

namespace tf = ::tensorflow;

REGISTER_OP(QUOTE(TEST_OP)).Output("y: int32").SetIsStateful();

#if defined(TEST_VARIANT)
#include "tensorflow/core/framework/variant_encode_decode.h"
#include "tensorflow/core/framework/variant_op_registry.h"

struct Shared {
  std::string TypeName() const { return "Shared"; }
  void Encode(tf::VariantTensorData*) const {}
  bool Decode(const tf::VariantTensorData&) { return true; }
};
REGISTER_UNARY_VARIANT_DECODE_FUNCTION(Shared, "Shared");

#elif defined(TEST_GRADIENT)
#include "tensorflow/core/framework/function.h"

namespace tensorflow {
REGISTER_OP_NO_GRADIENT("Shared");
}

#elif defined(TEST_STATICS)
#include "tensorflow/core/framework/resource_mgr.h"

struct Total : tf::ResourceBase {
  std::string DebugString() const override { return "Total"; }
  int calls = 0;
};

// Returns TEST_NUMBER, its own count of calls, and that of all such libraries.
struct Counting : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    static const int table[] = {TEST_NUMBER, 0};
    static int calls = 0;
    Total* total = nullptr;
    OP_REQUIRES_OK(context, context->resource_manager()->LookupOrCreate<Total>(
                                "test", "total", &total, [](Total** made) {
                                  *made = new Total;
                                  return absl::OkStatus();
                                }));
    tf::core::ScopedUnref unref(total);
    tf::Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, {3}, &y));
    y->flat<int32_t>().setValues(
        {table[context->num_inputs()], ++calls, ++total->calls});
  }
};
REGISTER_KERNEL_BUILDER(Name(QUOTE(TEST_OP)).Device("CPU"), Counting);
#endif
