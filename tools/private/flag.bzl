"""A command-line flag. The offline stand-in for bazel_skylib has none."""

visibility("//tools/...")

bool_flag = rule(lambda ctx: [], build_setting = config.bool(flag = True))
