"""A portable library's table, and what its ops mean in every host."""
