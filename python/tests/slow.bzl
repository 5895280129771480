"""The tests that take a minute or more. `//...` leaves them to //python/tests:slow."""

SLOW_TESTS = [
    "//python/tests/build:cache_test",
    "//python/tests/build:cuda_test",
    "//python/tests/build:old_code_test",
    "//python/tests/build:sources_test",
    "//python/tests/build:stale_test",
    "//python/tests/check:check_op_test",
    "//python/tests/check:checker_test",
    "//python/tests/check:guided_test",
    "//python/tests/check:scale_test",
    "//python/tests/check:search_test",
    "//python/tests/check:unruly_test",
    "//python/tests/library:damage_test",
    "//python/tests/library:loader_test",
    "//python/tests/reload:debug_test",
    "//python/tests/reload:reload_mix_test",
    "//python/tests/reload:reload_test",
    "//python/tests/reload:reload_xla_test",
    "//python/tests/portable:hosts_test",
    "//python/tests/portable:litert_test",
    "//python/tests/portable:tools_test",
    "//python/tests/toolchain:messages_test",
    "//python/tests:cli_test",
    "//python/tests:docs_test",
]

def manual_if_slow(name):
    """Returns tags for a test of this package."""
    return ["manual"] if "//{}:{}".format(native.package_name(), name) in SLOW_TESTS else []
