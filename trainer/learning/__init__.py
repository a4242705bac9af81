"""Semi-supervised learning. This package takes arrays and returns models, and does no I/O."""
