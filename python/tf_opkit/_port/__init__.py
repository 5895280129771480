"""`opkit port`: moves an op library of an older TensorFlow to today's.

`tree` reads the files, the other modules record edits in each `Source`, and `diff`
prints those or `writing` applies them. Nothing of the library is ever run.
"""
