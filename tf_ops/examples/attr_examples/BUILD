load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools:defs.bzl", "tf_copts")

cc_binary(
    name = "attr_examples",
    srcs = ["attr_examples.cc"],
    copts = tf_copts(),
    visibility = ["//python/tests:__subpackages__"],
    deps = ["//third_party/tensorflow:framework"],
)
