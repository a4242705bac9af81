"""The formats of the serial and MQTT links. Nothing here does I/O or reads a clock."""
