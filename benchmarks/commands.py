"""Time and peak memory of each `rigwatch` command, as its own process, on three workspaces.

Each has one rig with two labelled check-ups in each of ten states, and then one hour, three days
or thirty days of round-the-clock printing. The last also has 99 more rigs. The printing is one
simulated hour, repeated, in the daemon's batches. A real daemon answers the commands that need one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.prints import sliced_print
from edge.daemon.recorder import BATCH_S
from firmware_protocol.model_file import DETECTOR_STATES
from firmware_protocol.packets import encode_samples
from simulator import Day, Printer, Simulation
from tests.support.broker import Mosquitto
from tests.support.printer import collect_checkup
from tests.support.workspace import batch, new_rig
from trainer.demo.simulated_rig import running_simulated_rig
from trainer.rigs.client import RigClient

HOURS = {"hour": 1, "3 days": 72, "month": 720}
PRINTER, HOUR, BATCH = 77, 360_000, round(100 * BATCH_S)


def fill(rig, hours, printing):
    for day, state in enumerate(DETECTOR_STATES * 2):
        collect_checkup(rig, state, 700 + day, printer=PRINTER)
    database = rig.workspace.database
    with database.transaction():
        for start in range(0, min(hours, 6) * HOUR, BATCH):
            rig.samples.add_batch(batch("print000", start, printing[start % HOUR :][:BATCH]))
    for number in range(1, hours // 6):
        with database.transaction():
            copy_recording(database, "print000", f"print{number:03}")


def copy_recording(database, name, new_name):
    """Within SQLite, as a month would take the collector many minutes."""
    old = database.one("SELECT key FROM recordings WHERE id = ?", name)
    new = database.execute(
        "INSERT INTO recordings SELECT NULL, rig, ?, channels, units, rate_hz, began_at, file, "
        "numbered FROM recordings WHERE key = ?",
        new_name,
        old,
    ).lastrowid
    first = database.one("SELECT min(payload) FROM blocks WHERE recording = ?", old)
    shift = database.one("SELECT max(key) FROM payloads") + 1 - first
    for statement in (
        "payloads SELECT key + ?3, data FROM blocks JOIN payloads ON payload = key",
        "blocks SELECT ?2, start, stop, payload + ?3, outline FROM blocks",
        "spans SELECT ?2, start, stop FROM spans",
    ):
        database.execute(f"INSERT INTO {statement} WHERE recording = ?1 AND ?3", old, new, shift)


def commands(folder):
    rig, capture = ["--rig", "delta"], folder / "capture.bin"
    return {
        "--help": ["--help"],
        "init": ["init"],
        "status": ["status"],
        "status --recordings": ["status", "--recordings", *rig],
        "label --recording": ["label", "normal", "--recording", "print000", "--to", "90000", *rig],
        "label --last": ["label", "normal", "--last", "1", *rig],
        "label --undo": ["label", "--undo", *rig],
        "train": ["train", *rig],
        "evaluate": ["evaluate", *rig],
        "push": ["push", *rig],
        "train --if-better": ["train", "--if-better", "--seed", "1", *rig],
        "rollback": ["rollback", *rig],
        "alert list": ["alert", "list"],
        "alert test": ["alert", "test", *rig],
        "checkup --trend": ["checkup", "--trend", *rig],
        "inspect": ["inspect", capture],
        "diagnose": ["diagnose", capture, "--json", *rig],
        "export .npz": ["export", folder / "out.npz", "--recording", "print000", *rig],
        "export .csv": ["export", folder / "out.csv", "--recording", "print000", *rig],
        "export --backup": ["export", folder / "backup", "--backup"],
        "import": ["import", capture, "--rate", "100", *rig],
    }


def run(workspace, arguments):
    # A child's peak memory starts at its parent's, so the command runs from a small helper process.
    measured = [sys.executable, "-m", "trainer", "-w", workspace, *arguments]
    script = (
        "import resource, subprocess as s, sys; code = s.call(sys.argv[1:], stdout=s.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    began = time.monotonic()
    ran = subprocess.run([sys.executable, "-S", "-c", script, *measured], stdout=subprocess.PIPE)
    seconds = time.monotonic() - began
    return f"{seconds:.2f} s, {int(ran.stdout) / 1024:.0f} MB" + " (failed)" * bool(ran.returncode)


def column(name, printing):
    with tempfile.TemporaryDirectory() as made, Mosquitto(Path(made) / "broker") as broker:
        folder = Path(made)
        rig = new_rig(folder / "w", broker.settings)
        fill(rig, HOURS[name], printing)
        for number in range(99 if name == "month" else 0):
            rig.workspace.add_rig(f"rig{number}")
        # The file is a thirtieth of the store: two minutes, 2.4 hours or a day.
        samples = np.resize(printing, (HOURS[name] * HOUR // 30, 12))
        (folder / "capture.bin").write_bytes(encode_samples(samples))
        os.sync()
        results = {}
        with (
            RigClient(rig.workspace) as rig_client,
            running_simulated_rig(rig, rig_client, Printer.draw(PRINTER), Day.draw(1), speed=1),
        ):
            for label, arguments in commands(folder).items():
                if label == "rollback":
                    subprocess.run(
                        [
                            sys.executable,
                            "-m",
                            "trainer",
                            "-w",
                            folder / "w",
                            "push",
                            "--rig",
                            "delta",
                            rig.models.all()[0].version,
                        ],
                        capture_output=True,
                    )
                results[label] = run(folder / "w", arguments)
                print(f"{name}: {label}: {results[label]}", file=sys.stderr)
        return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=list(HOURS), default=list(HOURS))
    sizes = parser.parse_args().sizes
    simulation = Simulation(Printer.draw(PRINTER), Day.draw(77), sliced_print(7700), loop=True)
    printing = simulation.read(HOUR + 30_000)[30_000:]
    columns = [column(name, printing) for name in sizes]
    print("| Command |", " | ".join(sizes), "|\n" + "|---" * (len(sizes) + 1) + "|")
    for label in columns[0]:
        print(f"| `{label}` |", " | ".join(each[label] for each in columns), "|")


if __name__ == "__main__":
    main()
