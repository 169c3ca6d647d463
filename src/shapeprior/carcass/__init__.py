"""Grading and straightening pork middles, in memory."""
