"""Metrics and plots of a model's results on windows whose states are known."""
