"""The work that `serve` does in the background, on threads and in child processes."""
