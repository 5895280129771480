"""Loads op libraries into this process."""
