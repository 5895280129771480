"""Makes the calls that the checker tries."""
