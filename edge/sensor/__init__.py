"""Reads the sensor, sets it up, measures its rate and detects its problems."""
