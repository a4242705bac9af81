"""The workstation's side of MQTT: it collects from rigs, asks things of them and sends models."""
