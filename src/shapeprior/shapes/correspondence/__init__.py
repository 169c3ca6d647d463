"""Points in the same anatomical places on every mask (Prakash 2017, chapter 5)."""
