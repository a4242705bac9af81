"""CPU time and peak memory of each estimator method, on simulated 12 × 45 windows."""

import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edge.pipeline.windows import whole_windows
from firmware_protocol.channels import CHANNELS, to_units
from simulator import Day, Printer, Simulation
from trainer import TCA, EEMDFeatures, SSDLClassifier, TransferClassifier
from trainer.demo.simulated_rig import CHECKUP

SIZES = (200, 2_000, 20_000)
FAULTS = ({}, {"JB-1": 1}, {"JB-4": 1}, {"SB-2": 1})


def windows(count):
    """The first half of each state is labelled."""
    each, parts = count // len(FAULTS), []
    for day, faults in enumerate(FAULTS):
        simulation = Simulation(Printer.draw(78), Day.draw(day), CHECKUP, faults=faults, loop=True)
        parts.append(whole_windows(to_units(simulation.read(45 * each + 900))[900:], 45))
    y = np.repeat(np.arange(len(FAULTS)), each)
    y[np.arange(count) % each >= each // 2] = -1
    return np.ascontiguousarray(np.concatenate(parts).transpose(0, 2, 1)), y


def methods(X, y, folder):
    ssdl, transfer = SSDLClassifier(CHANNELS, 100, 0), TransferClassifier(channels=CHANNELS)
    tca, rows = TCA(), X[:, :2].reshape(len(X), -1)
    return {
        "SSDLClassifier.fit": lambda: ssdl.fit(X, y),
        ".predict": lambda: ssdl.predict(X),
        ".predict_proba": lambda: ssdl.predict_proba(X),
        ".score_samples": lambda: ssdl.score_samples(X),
        ".to_onnx": lambda: ssdl.to_onnx(Path(folder) / "model.onnx"),
        "TransferClassifier.fit": lambda: transfer.fit(X, y),
        "TransferClassifier.predict": lambda: transfer.predict(X),
        "EEMDFeatures.fit_transform": lambda: EEMDFeatures().fit_transform(X[:, :1]),
        "TCA.fit": lambda: tca.fit(rows, sample_domain=np.where(y == -1, -1, 1)),
        "TCA.transform": lambda: tca.transform(rows),
    }


def memory_mb(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(call):
    Path("/proc/self/clear_refs").write_text("5")  # Linux then starts the peak afresh.
    before, began = memory_mb("VmRSS"), time.process_time()
    call()
    return f"{time.process_time() - began:.2f} s, {memory_mb('VmHWM') - before:.0f} MB"


def main():
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        # The first pass only loads and compiles.
        _, *columns = (
            {name: measure(call) for name, call in methods(*windows(size), folder).items()}
            for size in (SIZES[0], *SIZES)
        )
    print("| Method |", " | ".join(f"{size:,} windows" for size in SIZES), "|\n|---|---|---|---|")
    for name in columns[0]:
        print(f"| `{name}` |", " | ".join(column[name] for column in columns), "|")


if __name__ == "__main__":
    main()
