"""Locating an object, and fitting any shape model to any evidence."""
