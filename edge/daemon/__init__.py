"""The running daemon: its core, and its threads for the port, the broker, the disk and systemd."""
