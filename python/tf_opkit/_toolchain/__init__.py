"""How an op library is built. `plan` makes the commands, and drivers run them.

Modules here import only the standard library, so that a build action starts in
milliseconds where importing TensorFlow takes seconds.
"""
