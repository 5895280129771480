bcr_test_module:
  module_path: tools/e2e/workspace
  matrix:
    bazel: [7.x, 8.x, 9.x]
  tasks:
    test_an_op:
      name: Build and test an op
      platform: ubuntu2404
      bazel: ${{ bazel }}
      test_targets:
        - //:awkward_test
        - //:server_test
