"""Shape statistics on landmarks, and landmarks from masks."""
