"""Builds a portable library for another platform, and checks what it cannot run.

Such a library cannot describe itself here. So its sources are also built for this
machine, as its *twin*, which gives the record and gets the usual checks.
"""
