"""What the Bazel rules and the Python API both know about op libraries.

Modules here import only the standard library, so that a build action starts in
milliseconds where importing TensorFlow takes seconds.
"""
