"""Packs op libraries for other machines."""
