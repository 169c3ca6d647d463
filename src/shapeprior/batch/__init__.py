"""Many cases on a process pool or a cluster."""
