"""Limits that the command lines need too. This module imports nothing, so they start quickly."""

MAX_MUTE_S = 30 * 86400
"""The longest time for which alerts can be muted."""
