"""Ports BUILD files."""
