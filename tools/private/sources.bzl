"""This workspace's own files as one archive, for //:wheel and for end-to-end tests.

`glob` stops at each package, so no BUILD file can list them.
"""

_FILES = [".bazelrc", ".bazelversion", "BUILD", "LICENSE", "MODULE.bazel", "README.md", "WORKSPACE", "pyproject.toml"]
_FOLDERS = ["python/tf_opkit", "tf_ops", "third_party", "tools"]

def _sources_repository_impl(ctx):
    for name in _FILES:
        ctx.watch(ctx.workspace_root.get_child(name))
    for name in _FOLDERS:
        ctx.watch_tree(ctx.workspace_root.get_child(name))
    result = ctx.execute(
        ["tar", "--create", "--file=sources.tar", "--sort=name", "--mtime=@0", "--exclude=__pycache__"] +
        ["--directory", ctx.workspace_root] + _FILES + _FOLDERS,
    )
    if result.return_code:
        fail(result.stderr)
    ctx.file("BUILD", 'exports_files(["sources.tar"])')

sources_repository = repository_rule(_sources_repository_impl)
