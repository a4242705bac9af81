"""Domain adaptation to a new operating condition. It works on arrays and does no I/O."""
