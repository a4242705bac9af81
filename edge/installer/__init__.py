"""Sets up a Pi, and checks that it is set up correctly."""
