"""`rigwatch-edge record`: saves the port's bytes as they come."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from edge.sensor.conditions import stream_problem
from edge.sensor.port import Port, PortError
from edge.sensor.probe import ProbeResult, listen
from edge.shared.config import SensorSettings
from firmware_protocol.errors import RigwatchError


def record(
    settings: SensorSettings, path: Path, seconds: float, on_start: Callable[[], object]
) -> ProbeResult:
    """Record until the time is up or the user interrupts. The file is kept even after an error."""
    result = ProbeResult()
    with closing(Port(settings.port, settings.baud)) as port:
        try:
            with path.open("xb", buffering=0) as file, suppress(KeyboardInterrupt):
                on_start()
                listen(port, seconds, result, file.write)
        except FileExistsError:
            raise RigwatchError(f"{path} exists already; give another name") from None
        except PortError as error:
            raise RigwatchError(f"{error} ({result.counters.samples} samples are saved)") from None
        finally:
            result.decoder.finish()
    if not result.counters.bytes_in:
        path.unlink()
    problem = stream_problem(result.counters, settings.port, settings.baud)
    if problem is not None and not result.counters.samples:
        raise RigwatchError(problem.detail)
    return result
