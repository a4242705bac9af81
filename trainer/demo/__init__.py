"""Runs the whole product on one machine, with a simulated printer."""
