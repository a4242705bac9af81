"""Measures what labels add to the factory model, on one simulated printer of each family.

    python -m benchmarks.teaching [--printers N] [--first SEED]

Every model has a baseline of two healthy check-ups. Each recording is simulated with a different
random day, and each print with a different toolpath.
"""

import argparse
import itertools
from collections import defaultdict

from benchmarks.year import alerts
from edge.pipeline import Model
from firmware_protocol.channels import CHANNELS, UNITS, to_units
from firmware_protocol.checkup import checkup_gcode
from firmware_protocol.parts import COMPONENTS, NORMAL
from simulator import FAMILIES, OTHER_FAULTS, Day, Printer, Simulation
from simulator.toolpaths import toolpath
from trainer.monitor import Stretch, build_model

PRINT_S = 90
TWO_PARTS = ("SB-1", "JB-1")


def measure(seed, results):
    printer = Printer.draw(seed, list(FAMILIES)[seed % len(FAMILIES)])
    days = itertools.count(1000 * seed)

    def record(state, severity=1.0, printing=False):
        day, faults = next(days), {} if state == NORMAL else {state: severity}
        gcode = toolpath(printer, day, PRINT_S) if printing else checkup_gcode(printer.geometry)
        run = Simulation(printer, Day.draw(day), gcode, faults=faults)
        return run.read(100 * PRINT_S if printing else round(100 * run.remaining_s) + 100)

    def stretches(states, labelled=True, **options):
        return [
            Stretch(f"r{next(days)}", 0, to_units(record(s, **options)), s if labelled else None)
            for s in states
        ]

    def model(more):
        units = [UNITS[name] for name in CHANNELS]
        return Model(build_model(baseline + more, channels=CHANNELS, units=units, rate_hz=100).onnx)

    def test(name, trained, cases):
        for column, state, counts in cases:
            alerted = alerts(trained, counts)
            results[name][column].append(bool(alerted) if state == NORMAL else alerted == {state})

    baseline, faults = stretches([NORMAL] * 2), stretches(COMPONENTS * 2)
    checkups = [("false alerts", NORMAL, record(NORMAL)) for _ in range(4)]
    checkups += [(f"named at {s}", p, record(p, s)) for s in (1, 0.25) for p in COMPONENTS]
    test("No fault labelled", model([]), checkups)
    test("Two parts labelled twice", model([s for s in faults if s.label in TWO_PARTS]), checkups)
    test("Every part labelled twice", model(faults), checkups)

    custom = stretches(OTHER_FAULTS * 3, printing=True)
    custom += stretches([NORMAL] * 10, labelled=False, printing=True)
    prints = [("false alerts", NORMAL, record(NORMAL, printing=True)) for _ in range(10)]
    prints += [(state, state, record(state, printing=True)) for state in OTHER_FAULTS * 2]
    test("Own states, in prints", model(custom), prints)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--printers", type=int, default=len(FAMILIES))
    parser.add_argument("--first", type=int, default=100)
    options = parser.parse_args()
    results = defaultdict(lambda: defaultdict(list))
    for seed in range(options.first, options.first + options.printers):
        measure(seed, results)
        print(f"After printer {seed}:")
        for name, columns in results.items():
            cells = (
                f"{column} {sum(outcomes)} of {len(outcomes)}"
                for column, outcomes in columns.items()
            )
            print(f"  {name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
