"""What the workstation uses as well as the Pi, besides the pipeline."""
