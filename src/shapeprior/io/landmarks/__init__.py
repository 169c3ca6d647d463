"""Landmark files: CSV, TPS, Slicer markups and .pts."""
