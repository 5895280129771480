filegroup(
    name = "libraries",
    srcs = [
        "//tf_ops/examples/add_one:add_one.so",
        "//tf_ops/examples/zero_out_1:zero_out_1.so",
        "//tf_ops/examples/zero_out_2:zero_out_2.so",
        "//tf_ops/examples/zero_out_3:zero_out_3.so",
        "//tf_ops/fixtures/faults:faults.so",
        "//tf_ops/fixtures/test_ops:test_ops.so",
        "//tf_ops/tutorial/add1:add1.so",
        "//tf_ops/tutorial/custom_add:custom_add.so",
    ],
    visibility = ["//:__pkg__"],
)
