"""Code that both the Pi and the workstation use, apart from the pipeline."""
