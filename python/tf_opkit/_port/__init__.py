"""`opkit port`: ports an op library from an older TensorFlow to a current version.

`tree` reads the files, and the other modules record edits in each `Source`. Then `diff`
prints the edits, or `writing` applies them. The library's code is never run.
"""
