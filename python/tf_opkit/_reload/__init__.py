"""Ops that are built from sources, and edited while Python runs."""
