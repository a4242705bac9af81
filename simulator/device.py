"""The sensor's serial protocol: it takes commands and sends packets. No I/O and no clock."""

from enum import StrEnum

import numpy as np

from firmware_protocol import commands
from firmware_protocol.channels import CHANNELS, Counts
from firmware_protocol.commands import BANDWIDTH_CODES, RATE_CODES, Register, SensorCommand
from firmware_protocol.packets import (
    MEASUREMENTS,
    PacketType,
    channels_of,
    encode_packet,
    encode_samples,
)
from simulator.simulation import Simulation

_OUTPUT_OFF = 0x0D
_FACTORY_RESET, _REBOOT = 0x01, 0xFF
_RATES = {code: rate for rate, code in RATE_CODES.items()} | {1: 0.2}
_BANDWIDTHS = {code: hertz for hertz, code in BANDWIDTH_CODES.items()}
_ALLOWED = {
    Register.RATE: {*_RATES, _OUTPUT_OFF},
    Register.BANDWIDTH: set(_BANDWIDTHS),
    Register.CONTENT: set(range(2**11)),
}


class Firmware(StrEnum):
    """When a new setting takes effect. Both kinds are documented for this family of sensors."""

    AT_ONCE = "at-once"
    POWER_CYCLE = "power-cycle"


def _registers(rate_hz: float, bandwidth_hz: int) -> dict[int, int]:
    settings = commands.set_rate(rate_hz), commands.set_bandwidth(bandwidth_hz)
    return dict((*settings, commands.set_content()))


_FACTORY = _registers(commands.FACTORY_RATE_HZ, commands.FACTORY_BANDWIDTH_HZ)


class Sensor:
    """Starts with the factory's settings, or with `saved_rate_hz` as if an owner had saved it."""

    def __init__(
        self,
        simulation: Simulation,
        firmware: Firmware = Firmware.AT_ONCE,
        saved_rate_hz: float | None = None,
    ) -> None:
        self.saves = 0
        """How often the flash memory was written."""
        self._simulation = simulation
        self._firmware = firmware
        self._saved = dict(_FACTORY)
        if saved_rate_hz is not None:
            self._saved = _registers(saved_rate_hz, commands.bandwidth_for(saved_rate_hz))
        self._leftover_s = 0.0
        self.power_cycle()

    @property
    def rate_hz(self) -> float:
        """Zero when the output is off."""
        return _RATES.get(self._active[Register.RATE], 0.0)

    @property
    def bandwidth_hz(self) -> int:
        return _BANDWIDTHS[self._active[Register.BANDWIDTH]]

    def power_cycle(self) -> None:
        """Settings that were not saved are lost."""
        self._written = dict(self._saved)
        self._parser = commands.CommandParser()
        self._unlocked_s = 0.0
        self._replies = b""
        self._activate()

    def write(self, data: bytes) -> None:
        for command in self._parser.feed(data):
            self._execute(command)

    def advance(self, seconds: float) -> tuple[bytes, Counts]:
        """Returns the bytes sent in this time, and the same samples with all twelve channels."""
        self._unlocked_s -= seconds
        due, self._leftover_s = divmod(self._leftover_s + seconds, self._simulation.period_s)
        counts = self._simulation.read(int(due))
        replies, self._replies = self._replies, b""
        content = self._active[Register.CONTENT]
        channels = channels_of([k for k in MEASUREMENTS if content >> (k - PacketType.TIME) & 1])
        if not channels or not self.rate_hz:
            return replies, counts[:0]
        columns = np.isin(CHANNELS, channels)
        return replies + encode_samples(counts[:, columns], channels), counts

    def _execute(self, command: SensorCommand) -> None:
        register, value = command
        if command == commands.UNLOCK:
            self._unlocked_s = commands.UNLOCKED_FOR_S
        elif register == Register.READ:
            words = [self._written.get(value + offset, 0) for offset in range(4)]
            self._replies += encode_packet(PacketType.REPLY, words)
        elif self._unlocked_s <= 0:
            return
        elif command == (Register.SAVE, _REBOOT):
            self.power_cycle()
        elif command in (commands.SAVE, (Register.SAVE, _FACTORY_RESET)):
            self._written = self._written if command == commands.SAVE else dict(_FACTORY)
            self._saved = dict(self._written)
            self.saves += 1
        elif any(register == known and value in values for known, values in _ALLOWED.items()):
            self._written[register] = value
        if self._firmware is Firmware.AT_ONCE:
            self._activate()

    def _activate(self) -> None:
        self._active = dict(self._written)
        self._simulation.configure(self.rate_hz or commands.FACTORY_RATE_HZ, self.bandwidth_hz)
