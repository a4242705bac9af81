"""The use cases that the CLI and the dashboard share, each written once."""
