"""What every driver does to a library that goes into a wheel."""
