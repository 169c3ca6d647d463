"""Scores, measures and folds."""
