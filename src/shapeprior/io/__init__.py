"""Files in and out. Nothing else knows a format or an axis convention."""
