"""Shape models, alignment, Kendall space and correspondence."""
