"""What a built op library is. Standard library only, as build actions run it."""
