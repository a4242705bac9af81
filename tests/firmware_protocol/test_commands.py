import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_protocol import commands
from firmware_protocol.commands import CommandParser, Register, SensorCommand
from firmware_protocol.errors import RigwatchError


@pytest.mark.parametrize(
    ("command", "wire"),
    [
        (commands.UNLOCK, "ffaa6988b5"),
        (commands.SAVE, "ffaa000000"),
        (commands.set_rate(100), "ffaa030900"),
        (commands.set_bandwidth(commands.bandwidth_for(100)), "ffaa1f0100"),
        (commands.set_content(), "ffaa021e00"),
        (commands.read_register(Register.RATE), "ffaa270300"),
    ],
)
def test_commands_match_the_datasheet(command, wire):
    assert command.to_bytes().hex() == wire


def test_settings_that_the_sensor_lacks_are_refused():
    with pytest.raises(RigwatchError, match=r"no rate of 150 Hz.*50, 100"):
        commands.set_rate(150)
    with pytest.raises(RigwatchError, match="no bandwidth of 50 Hz"):
        commands.set_bandwidth(50)


@given(
    st.lists(st.builds(SensorCommand, st.integers(0, 255), st.integers(0, 65535))),
    st.integers(1, 9),
)
def test_the_parser_finds_commands_among_other_bytes(sent, size):
    wire = b"".join(b"\x00\xff" + command.to_bytes() for command in sent)
    parser = CommandParser()
    pieces = [parser.feed(wire[at : at + size]) for at in range(0, len(wire), size)]
    assert [command for piece in pieces for command in piece] == sent
