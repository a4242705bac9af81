"""Times the dashboard's requests over HTTP, on a small store, a day, a month and 100 rigs.

The day is one unbroken recording of simulated check-ups at 100 Hz, stored in the batches that a
daemon sends. The month is 30 copies of it among 600 short recordings, with its alerts, check-ups,
labels and models. It needs 8 GB in the temporary folder.
"""

import argparse
import http.client
import json
import random
import statistics
import tempfile
import time
import tracemalloc
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from firmware_protocol.messages import Checkup, Range
from tests.support.browser import chromium, opened, press
from tests.support.graphs import tiny_model
from tests.support.printer import checkup_counts, collect_checkup
from tests.support.waiting import wait_for
from tests.support.workspace import a_state, an_alert, batch, new_rig
from trainer.dashboard import Dashboard
from trainer.rigs.client import RigClient
from trainer.server.child import train_apart
from trainer.store.workspace import Workspace
from trainer.workflows.push import queue_push, rollback_target

DAY = 8_640_000
BATCH = 250
REPEATS = 7


def add_recording(rig, name, counts, samples):
    with rig.workspace.database.transaction():
        for start in range(0, samples, BATCH):
            rows = np.arange(start, min(start + BATCH, samples)) % len(counts)
            rig.samples.add_batch(batch(name, start, counts[rows]))


def copy_recording(rig, source, name):
    """Copy the rows within SQLite, since a month of batches would take minutes to store."""
    db = rig.workspace.database
    with db.transaction():
        old = db.one("SELECT key FROM recordings WHERE id = ?", source)
        new = db.execute(
            "INSERT INTO recordings SELECT NULL, rig, ?, channels, units, rate_hz, began_at, file, "
            "numbered FROM recordings WHERE key = ?",
            name,
            old,
        ).lastrowid
        shift = db.one("SELECT max(key) + 1 FROM payloads")
        shift -= db.one("SELECT min(payload) FROM blocks WHERE recording = ?", old)
        for statement in (
            "payloads SELECT key + ?3, data FROM blocks JOIN payloads ON payload = key",
            "blocks SELECT ?2, start, stop, payload + ?3, outline FROM blocks",
            "spans SELECT ?2, start, stop + 0 * ?3 FROM spans",
        ):
            db.execute(f"INSERT INTO {statement} WHERE recording = ?1", old, new, shift)


def add_history(rig, recording, number, samples):
    """A busy day: ten check-ups, three alerts and five labels."""
    parts = [Range(recording, n * samples // 10, n * samples // 10 + 5000) for n in range(10)]
    for n, part in enumerate(parts):
        fields = {"verdict": "normal", "health": 95.0, "at": 1.7e9}
        rig.journal.add(Checkup(id=f"c{number}-{n}", range=part, **fields))
    for n, part in enumerate(parts[:3]):
        rig.journal.add(an_alert(id=f"a{number}-{n}", status="cleared", ranges=(part,)))
    for part in parts[5:]:
        rig.labels.add("normal", [part], "range")


def grow(root):
    """Yields each size's name and its newest long recording, as one store grows through them."""
    rig = new_rig(root)
    for day, state in enumerate(("normal", "SB-1", "JB-3")):
        collect_checkup(rig, state, day)
    model = train_apart(rig, window=45)
    counts = np.concatenate([checkup_counts("normal", day) for day in range(10, 20)])
    add_recording(rig, "short", counts, 60_000)
    add_history(rig, "short", "s", 60_000)
    yield "10 minutes", Range("short", 0, 60_000)
    add_recording(rig, "long-0", counts, DAY)
    add_history(rig, "long-0", 0, DAY)
    yield "A day", Range("long-0", 0, DAY)
    for day in range(1, 30):
        for n in range(20):
            copy_recording(rig, "day-0", f"brief-{day}-{n}")
        copy_recording(rig, "long-0", f"long-{day}")
        add_history(rig, f"long-{day}", day, DAY)
        # ONNX ignores an unknown field, so this is the same model under another version.
        twin = rig.models.add(
            rig.models.file(model.version) + bytes([0xF8, 7, day]), "train", model.report, ()
        )
        rig.models.set_evaluation(twin.version, model.evaluation)
    for number in range(99):
        other = rig.workspace.add_rig(f"rig-{number}")
        other.journal.set_online(True)
        other.journal.set_state(a_state(alerts=(an_alert(),) * (number % 10 == 0)))
    yield "A month, 100 rigs", Range("long-29", 0, DAY)


def requests(whole):
    """Each makes a new path and body for each repeat, so that no plot is asked for twice."""
    rig, chance = "rigs/delta", random.Random(0)

    def part(samples):
        start = chance.randrange(max(1, whole.stop - samples))
        return {"start": start, "stop": min(start + samples, whole.stop)}

    def plot(samples):
        query = "start={start}&stop={stop}&points=1000".format(**part(samples))
        return f"{rig}/recordings/{whole.recording}/plot?{query}", None

    def reading(path):
        return lambda: (path, None)

    return {
        "All rigs": reading("rigs"),
        "One rig, with its alerts": reading(rig),
        "Live signals": reading(f"{rig}/live"),
        "Check-up trend": reading(f"{rig}/trend?limit=2000"),
        "List of recordings": reading(f"{rig}/recordings"),
        "A recording's marks": reading(f"{rig}/recordings/{whole.recording}"),
        "Plot: the whole recording": lambda: plot(whole.stop),
        "Plot: 80 minutes, the most read raw": lambda: plot(480_000),
        "Plot: one minute": lambda: plot(6000),
        "Labelling queue": reading(f"{rig}/queue"),
        "Latest labels": reading(f"{rig}/labels"),
        "Models": reading(f"{rig}/models?limit=8"),
        "The parts' names": reading("parts"),
        "G-code": reading("checkup.gcode?radius_mm=100&height_mm=300&speed_mm_s=100"),
        "Label a range": lambda: (
            f"{rig}/labels/range",
            {"state": "normal", "recording": whole.recording, **part(100)},
        ),
    }


def send(link, path, body=None):
    method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
    link.request(method, f"/api/{path}", data, {"X-Rigwatch": "1"})
    response = link.getresponse()
    text = response.read()
    assert response.status == 200, text
    return text


def measure(link, make):
    """Median wall and CPU milliseconds, client included, and the peak of traced memory in MB."""
    walls, cpus = [], []
    for _ in range(REPEATS):
        asked = make()
        wall, cpu = time.perf_counter(), time.process_time()
        send(link, *asked)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    tracemalloc.start()
    send(link, *make())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1e3 * statistics.median(walls), 1e3 * statistics.median(cpus), peak / 1e6


def time_requests(url, rig, whole):
    link = http.client.HTTPConnection(url.split("/")[2])

    def when_no_job_runs(path, body):
        def job_is_gone():
            job = json.loads(send(link, "rigs/delta"))["job"]
            for action in ("cancel", "dismiss") if job else ():
                send(link, f"rigs/delta/{action}", {"number": job["number"]})
            return not job

        wait_for(job_is_gone, "the job to be cancelled")
        return path, body

    trained = rig.models.file(rig.models.newest_version())

    def with_a_model_to_return_to():
        for file in (trained, tiny_model()):
            rig.models.update_push(replace(queue_push(rig, file), status="accepted"))
        # Storing it again keeps it the newest, which is the one that the labelling queue asks.
        rig.models.add(trained, "train", {}, ())
        return "rigs/delta/rollback", {"version": rollback_target(rig)}

    asked = requests(whole) | {
        "Label an alert": lambda: ("rigs/delta/labels/alert", {"state": "JB-1", "alert": "as-0"}),
        "Undo": lambda: ("rigs/delta/labels/undo", {"key": rig.labels.standing()[-1].key}),
        "Queue a push": lambda: ("rigs/delta/push", {"version": rig.models.newest_version()}),
        "Start training": lambda: when_no_job_runs("rigs/delta/train", {}),
        "Dismiss a job": lambda: when_no_job_runs("rigs/delta/dismiss", {"number": 0}),
        "Queue a rollback": with_a_model_to_return_to,
    }
    return {name: measure(link, make) for name, make in asked.items()}


def time_page(browser, url, whole):
    """Wall milliseconds in the page's own clock, from a click until the new plot is drawn."""
    wait = """([selector, name]) => new Promise((done) => {
        const shown = () => document.querySelector(".surface")?.dataset.shown;
        const before = shown(), began = performance.now();
        [...document.querySelectorAll(selector)].find((each) => each.textContent === name).click();
        const check = () =>
            shown() !== before ? done(performance.now() - began) : requestAnimationFrame(check);
        check();
    })"""
    openings, zooms = [], []
    with opened(browser, f"{url}#/rigs/delta/models") as page:
        for _ in range(3):
            page.get_by_role("link", name="Models", exact=True).click()
            page.get_by_text("History").wait_for()
            openings.append(page.evaluate(wait, ["nav a", "Label"]))
            assert page.locator(".surface").get_attribute("data-shown") == f"0-{whole.stop}"
            page.locator(".queue").wait_for()
            zooms += [page.evaluate(wait, ["button", "Zoom in"]) for _ in range(6)]
            press(page, "All")
    return statistics.median(openings), statistics.median(zooms)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, default=3, help="stop after this many sizes")
    sizes = parser.parse_args().sizes
    columns, pages = {}, {}
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "workspace"
        browser = stack.enter_context(chromium())
        for _, (size, whole) in zip(range(sizes), grow(root), strict=False):
            workspace = Workspace(root)
            with Dashboard(workspace, RigClient(workspace), port=0) as dashboard:
                columns[size] = time_requests(dashboard.url, workspace.rig("delta"), whole)
                pages[size] = time_page(browser, dashboard.url, whole)
    print(f"| Wall ms (CPU ms) | {' | '.join(columns)} | Peak MB |\n|{'---|' * (len(columns) + 2)}")
    for name in next(iter(columns.values())):
        rows = [column[name] for column in columns.values()]
        cells = " | ".join(f"{wall:.0f} ({cpu:.0f})" for wall, cpu, _ in rows)
        print(f"| {name} | {cells} | {max(peak for *_, peak in rows):.1f} |")
    for n, name in enumerate(("In Chromium: open the recording", "In Chromium: zoom in")):
        print(f"| {name} | {' | '.join(f'{page[n]:.0f}' for page in pages.values())} | |")


if __name__ == "__main__":
    main()
