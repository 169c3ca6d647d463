"""Grids, images and poses, and the operations on them. Lengths are millimetres in LPS space."""
