"""What the daemon is measured against: `python -m benchmarks.plain_daemon MODEL JOB PORT`.

A plain loop: pyserial, `struct` for each packet, and the detector on one thread of ONNX Runtime.
It has no spool, scores no check-up and publishes nothing. JOB is an .npz of the detector's other
inputs, plus `step` (the decimation factor) and `moving` (which windows to judge), so that it
spends no time on finding those. Its memory is that of these four libraries and the model.
"""

import itertools
import os
import struct
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["ORT_TELEMETRY_DISABLED"] = "1"

import numpy as np
import onnxruntime
import paho.mqtt.client  # noqa: F401
import serial

OUTPUTS = ["probabilities", "novelty", "loose", "severity", "next_context"]
SCALES = {0x51: 16 / 32768, 0x52: 2000 / 32768, 0x53: 180 / 32768, 0x54: 1.0}


def main(model, job, path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = dict(np.load(job))
    step, moving = int(inputs.pop("step")), itertools.cycle(inputs.pop("moving").tolist())
    port = serial.Serial(path, 115200)
    print("open", flush=True)
    sample, window = [], []
    while True:
        packet = port.read(11)
        while packet[0] != 0x55 or sum(packet[:10]) & 0xFF != packet[10]:
            packet = packet[1:] + port.read(1)
        sample += [count * SCALES[packet[1]] for count in struct.unpack_from("<3h", packet, 2)]
        if packet[1] == 0x54:
            if len(sample) == 12:
                window.append(sample)
            sample = []
        if len(window) == 45 * step:
            if next(moving):
                inputs["window"] = np.array(window[::step], np.float32).T[None, :6]
                *_, inputs["context"] = session.run(OUTPUTS, inputs)
            window = []


if __name__ == "__main__":
    main(*sys.argv[1:])
