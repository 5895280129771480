"""What a built op library is: ELF, its record, and the probe. Standard library only."""
