"""Reads training and test data from the store, in bounded memory."""
