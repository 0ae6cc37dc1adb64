"""What writes the generated files: `make generated`."""
