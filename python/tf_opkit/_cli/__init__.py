"""The `opkit` command."""
