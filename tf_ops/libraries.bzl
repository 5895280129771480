"""The op libraries that the package bundles. Python reads this file too."""

# For each folder: what provides its ops, and a pattern for their names. An op
# belongs to the first pattern that matches.
LIBRARIES = {
    "examples/add_one": ("tf_opkit.examples.cuda_op", "AddOne"),
    "examples/nms": ("tf_opkit.examples.nms", "Examples>(Padded)?NonMaxSuppression"),
    "examples/rms_norm": ("tf_opkit.examples.rms_norm", "Examples>RmsNorm(Grad)?"),
    "examples/swiglu": ("tf_opkit.examples.swiglu", "Examples>SwiGlu(Grad)?"),
    "examples/zero_out_1": ("tf_opkit.examples.zero_out_op_1", "ZeroOutV1>ZeroOut"),
    "examples/zero_out_2": ("tf_opkit.examples.zero_out_op_2", "ZeroOutV2>ZeroOut[23]?"),
    "examples/zero_out_3": ("tf_opkit.examples.zero_out_op_3", "ZeroOutV3>ZeroOut"),
    "fixtures/faults": ("tf_opkit.fixtures.faults", "Fixtures>(Error|Delay|InvalidRefType|Fault.*)"),
    "fixtures/test_ops": ("tf_opkit.fixtures.test_ops", "Fixtures>.*"),
    "tutorial/add1": ("tf_opkit.tutorial", "Add1|Add1Grad"),
    "tutorial/custom_add": ("tf_opkit.tutorial", "CustomAdd"),
}

# The adapters have no ops. They run portable ops in other frameworks.
FOLDERS = list(LIBRARIES.keys()) + ["portable/litert", "portable/onnxruntime", "portable/torch", "portable/xla"]
