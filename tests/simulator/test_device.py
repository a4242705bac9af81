import pytest

from firmware_protocol.commands import (
    SAVE,
    UNLOCK,
    Register,
    SensorCommand,
    read_register,
    set_bandwidth,
    set_content,
    set_rate,
)
from firmware_protocol.decoder import Decoder
from firmware_protocol.packets import CYCLE_BYTES, PACKET_BYTES, PacketType
from simulator import Day, Printer, Simulation
from simulator.device import Firmware, Sensor


def sensor_of(firmware=Firmware.AT_ONCE, **options):
    return Sensor(Simulation(Printer.draw(0), Day.draw(0)), firmware, **options)


def send(sensor, *commands):
    sensor.write(b"".join(command.to_bytes() for command in commands))


def measured_hz(sensor):
    return pytest.approx(len(sensor.advance(4)[0]) / CYCLE_BYTES / 4, rel=0.04)


def test_it_boots_slow_and_obeys_only_while_unlocked():
    sensor = sensor_of()
    send(sensor, set_rate(100))
    assert (measured_hz(sensor), sensor.bandwidth_hz) == (10, 20)
    send(sensor, UNLOCK, set_rate(100), set_bandwidth(188), SensorCommand(Register.RATE, 99))
    assert (measured_hz(sensor), sensor.bandwidth_hz) == (100, 188)
    sensor.advance(7)
    send(sensor, set_rate(50))
    assert measured_hz(sensor) == 100


@pytest.mark.parametrize(
    ("firmware", "save", "before", "after"),
    [
        (Firmware.AT_ONCE, [], 100, 10),
        (Firmware.AT_ONCE, [SAVE], 100, 100),
        (Firmware.POWER_CYCLE, [], 10, 10),
        (Firmware.POWER_CYCLE, [SAVE], 10, 100),
    ],
)
def test_what_each_firmware_does_over_a_power_cycle(firmware, save, before, after):
    sensor = sensor_of(firmware)
    send(sensor, UNLOCK, set_rate(100), *save)
    assert measured_hz(sensor) == before
    sensor.power_cycle()
    assert (measured_hz(sensor), sensor.saves) == (after, len(save))


def test_registers_are_read_back_and_reset():
    sensor, decoder = sensor_of(saved_rate_hz=200), Decoder()
    send(sensor, read_register(Register.RATE), UNLOCK, SensorCommand(Register.SAVE, 1))
    decoder.feed(sensor.advance(1)[0])
    assert decoder.replies[0][0] == set_rate(200).value
    assert measured_hz(sensor) == 10


def test_packet_types_and_the_output_can_be_switched_off():
    sensor = sensor_of()
    send(sensor, UNLOCK, set_content([PacketType.ANGLE]))
    data, counts = sensor.advance(1)
    assert data[1::PACKET_BYTES] == bytes([PacketType.ANGLE]) * len(counts)
    send(sensor, SensorCommand(Register.RATE, 0x0D))
    assert sensor.advance(1)[0] == b""
