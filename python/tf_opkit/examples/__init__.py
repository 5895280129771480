"""Example ops, each with one lesson. Import the module that you need."""
