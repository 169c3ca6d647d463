"""The public functions and classes, which take paths or arrays."""
