load(":libraries.bzl", "FOLDERS")

exports_files(
    ["libraries.bzl"],
    visibility = ["//python/tf_opkit:__pkg__"],
)

filegroup(
    name = "libraries",
    srcs = [
        "//tf_ops/{}:{}.so".format(
            folder,
            folder.rpartition("/")[2],
        )
        for folder in FOLDERS
    ],
    visibility = ["//:__pkg__"],
)
