"""The workstation's side of MQTT: it collects from rigs, and sends them commands and models."""
