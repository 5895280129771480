workspace(name = "opkit")

load("//tools:workspace.bzl", "opkit_offline_rules", "opkit_workspace")
load("//tools/private:sources.bzl", "sources_repository")  # buildifier: disable=bzl-visibility

opkit_offline_rules()

opkit_workspace()

sources_repository(name = "opkit_sources")
