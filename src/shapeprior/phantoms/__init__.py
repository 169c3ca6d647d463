"""Synthetic scans with known answers."""
