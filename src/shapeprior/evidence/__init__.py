"""Energies that say how well a shape's occupancy explains a scan."""
