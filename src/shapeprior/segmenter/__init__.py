"""Training and segmenting, in memory."""
