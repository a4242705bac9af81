"""A stand-in for Klipper's state and G-code handling, and for the Moonraker in front of it."""

import ast
import json
import queue
import threading
from contextlib import suppress
from copy import deepcopy
from types import SimpleNamespace

import msgspec
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from edge.integrations import Host
from edge.integrations.moonraker import Moonraker
from edge.shared.config import MoonrakerSettings
from edge.shared.prints import Prints
from tests.support.alerts import a_state, an_alert
from tests.support.macros import Macros, Refusal, parameters

CH340 = "/dev/serial/by-id/usb-1a86_USB_Serial-if00-port0"


class Klipper:
    def __init__(self, macros=""):
        self.objects = {
            "webhooks": {"state": "ready", "state_message": "Printer is ready"},
            "print_stats": {"state": "standby", "filename": "", "filament_used": 0.0},
            "pause_resume": {"is_paused": False},
            "idle_timeout": {"state": "Idle"},
            "toolhead": {
                "axis_minimum": [-100.0, -100.0, 0.0, 0.0],
                "axis_maximum": [100.0, 100.0, 300.0, 0.0],
                "max_velocity": 300.0,
                "max_accel": 3000.0,
                "minimum_cruise_ratio": 0.5,
            },
            "configfile": {
                "settings": {
                    "printer": {"max_velocity": 300.0},
                    "input_shaper": {"shaper_freq_x": 38.6, "shaper_freq_y": 45.0},
                }
            },
            "gcode": {"commands": {"ECHO": {}, "RESPOND": {}}},
        }
        self.console, self.executed = [], []
        self.pauses = self.cancels = 0
        self.shaper_hz, self._queued, self._depth = (38.6, 45.0), [], []
        self.notify = self.mover = lambda _: None
        """Callbacks: `notify` gets each message for all clients, and at each M400 `mover` gets the
        lines since the previous one."""
        self.load_macros(macros)
        self.homing_error = None
        self.eventtime, self.height_mm = 1000.0, 0.0

    def begin(self, file):
        self.objects["print_stats"] |= {"filename": file, "total_duration": 0, "print_duration": 0}
        self.become("printing")

    def pass_time(self, seconds):
        self.eventtime += seconds
        stats = self.objects["print_stats"]
        if "total_duration" in stats:
            stats["total_duration"] += seconds * (stats["state"] in ("printing", "paused"))
            stats["print_duration"] += seconds * (stats["state"] == "printing")

    def become(self, state, moving=None):
        moving = state == "printing" if moving is None else moving
        self.objects["print_stats"]["state"] = state
        self.objects["pause_resume"]["is_paused"] = state == "paused"
        self.objects["idle_timeout"]["state"] = "Printing" if moving else "Ready"

    def query(self, objects):
        status = {}
        self.objects["gcode_move"] = {"gcode_position": [0, 0, self.height_mm, 0]}
        for name, fields in objects.items():
            known = self.objects.get(name, {})
            status[name] = {field: known.get(field) for field in fields or known}
        return {"eventtime": self.eventtime, "status": status}

    def pause(self):
        self.pauses += 1
        self.become("paused")

    def load_macros(self, text):
        self._macros = Macros(self, text)

    def print(self, line):
        news = {"jsonrpc": "2.0", "method": "notify_gcode_response", "params": [line]}
        self.notify(json.dumps(news))

    @property
    def at_rest(self):
        """Whether no script is half done."""
        return not self._depth

    def run(self, script):
        """Returns whether the script sets the printer moving, and so is not answered yet."""
        self._depth.append(script)
        try:
            for line in script.split("\n"):
                if words := line.partition(";")[0].split():
                    self.executed.append(line)
                    self._execute(words, line)
        finally:
            self._depth.pop()
        return "G28" in script.split("\n")

    def _execute(self, words, line):
        toolhead = self.objects["toolhead"]
        if words[0] in self._macros.templates:
            return self._macros.call(words[0], parameters(line))
        if words[0] not in ("RESPOND", "ECHO"):
            self._queued.append(line)
        match words[0]:
            case "RESPOND":
                self.console.append(parameters(line)["MSG"])
            case "ECHO":
                self.console.append(line)
            case "G28":
                if self.homing_error:
                    raise Refusal(self.homing_error)
                self.objects["idle_timeout"]["state"] = "Printing"
            case "M204":
                toolhead["max_accel"] = float(words[1][1:])
            case "M400":
                queued, self._queued = self._queued, []
                self.mover(queued)
            case "SET_VELOCITY_LIMIT":
                names = {"ACCEL": "max_accel", "VELOCITY": "max_velocity"}
                for name, value in parameters(line).items():
                    toolhead[names.get(name, name.lower())] = float(value)
            case "SET_INPUT_SHAPER":
                self.shaper_hz = tuple(map(float, parameters(line).values()))
                for a, hertz in zip("xy", self.shaper_hz, strict=True):
                    self.print(
                        f"// shaper_type_{a}:mzv shaper_freq_{a}:{hertz:.3f} "
                        f"damping_ratio_{a}:0.100000"
                    )
            case "SET_GCODE_VARIABLE":
                macro, variable, value = parameters(line).values()
                self.objects[f"gcode_macro {macro}"][variable] = ast.literal_eval(value)
        return None


def moonraker_answer(klipper, payload):
    """What Moonraker sends in answer to a request, or None while the G-code runs."""
    request = json.loads(payload)
    answer = {"jsonrpc": "2.0", "id": request["id"], "result": "ok"}
    try:
        match request["method"]:
            case "printer.objects.query":
                answer["result"] = klipper.query(request["params"]["objects"])
            case "printer.print.pause":
                klipper.pause()
            case "printer.print.cancel":
                klipper.cancels += 1
                klipper.become("cancelled")
            case "printer.gcode.script":
                if klipper.run(request["params"]["script"]):
                    return None
    except Refusal as refusal:
        del answer["result"]
        answer["error"] = {"code": 400, "message": str(refusal)}
    return json.dumps(answer)


class MoonrakerServer:
    """Moonraker's WebSocket, on loopback. `on_moves` gets G-code that moves, which ends at once."""

    def __init__(self, klipper, api_key=None, on_moves=None):
        self._klipper, self._api_key, self._on_moves = klipper, api_key, on_moves
        self._server = serve(self._talk, "127.0.0.1", 0)
        self._clients, self.subscribers, self.chip_error = set(), set(), None
        klipper.notify, self._batches = self._notify, queue.SimpleQueue()
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def _notify(self, text):
        for client in list(self._clients):
            with suppress(ConnectionClosed):
                client.send(text)

    def stream(self, rows):
        """Send accelerometer rows in batches of a tenth of a second, as Klipper does."""
        for first in range(0, len(rows), 320):
            self._batches.put(rows[first : first + 320].tolist())

    def _bridge(self, client):
        """Klipper's own API, with one chip: [adxl345 head]. Its clock stops between streams."""
        with suppress(ConnectionClosed):
            request = json.loads(client.recv())
            asked = (request["method"], request["params"]["sensor"])
            assert asked == ("adxl345/dump_adxl345", "head")
            if self.chip_error:
                client.send(json.dumps({"id": 1, "error": {"message": self.chip_error}}))
                client.recv()
            client.send(json.dumps({"id": 1, "result": {"header": ["time"]}}))
            self.subscribers.add(client)
            rows = [[0.0, 0.0, 0.0, 9806.65]]
            while True:
                try:
                    rows = self._batches.get(timeout=0.1)
                except queue.Empty:
                    rows = rows[-1:]
                batch = {"data": rows, "errors": 0, "overflows": 0}
                client.send(msgspec.json.encode({"params": batch}).decode())
        self.subscribers.discard(client)

    def _talk(self, client):
        if client.request.path == "/klippysocket":
            self._bridge(client)
            return
        self._clients.add(client)
        with suppress(ConnectionClosed):
            client.send('{"jsonrpc": "2.0", "method": "notify_proc_stat_update", "params": []}')
            for text in client:
                request = json.loads(text)
                if self._api_key != client.request.headers.get("X-Api-Key"):
                    error = {"code": -32602, "message": "Unauthorized"}
                    client.send(json.dumps({"id": request["id"], "error": error}))
                elif answer := moonraker_answer(self._klipper, text):
                    client.send(answer)
                elif self._on_moves:
                    self._on_moves(request["params"]["script"])
                    self._klipper.become("standby")
                    client.send(json.dumps({"id": request["id"], "result": "ok"}))

    def drop_clients(self):
        while self._clients:
            self._clients.pop().close()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self.drop_clients()


class _File:
    def __init__(self):
        self._saved = Prints()

    def load(self):
        return deepcopy(self._saved)

    def save(self, prints):
        self._saved = deepcopy(prints)

    def stop(self):
        pass


class Bench:
    """The integration and a fake printer, with the network, disk and clock under test control."""

    def __init__(self, state="standby", macros="", **settings):
        self.klipper, self.file = Klipper(macros), _File()
        self.klipper.notify = lambda text: self.rig.on_text(text, self.now_s)
        self.declared, self.refusal = [], None
        self.klipper.become(state)
        self.now_s, self.online, self.stalled = 100.0, True, False
        self.requests, self.outcomes, self.sent = [], [], []
        self._settings = MoonrakerSettings(**settings)
        self.restart()

    def restart(self):
        link = SimpleNamespace(send=self._send, stop=lambda: None)
        host = Host(None, None, self.sent.append, self._declare_healthy, lambda _: None)
        self.rig = Moonraker(self._settings, link, self.file, host)
        self.rig.on_link(self.now_s)
        self.deliver()

    def _declare_healthy(self, insist):
        self.declared.append(insist)
        if self.refusal and not insist:
            raise self.refusal
        return a_state(baseline_checkups=len(self.declared))

    def _send(self, text):
        self.requests += [text] * self.online
        return self.online

    def deliver(self):
        while self.requests and not self.stalled:
            if answer := moonraker_answer(self.klipper, self.requests.pop(0)):
                self.rig.on_text(answer, self.now_s)

    def pass_time(self, seconds):
        self.now_s += seconds
        self.klipper.pass_time(seconds)

    def wait(self, seconds, verdicts=True):
        for _ in range(int(seconds)):
            self.pass_time(1)
            if verdicts:
                self.rig.on_verdict(self.now_s)
            self.rig.tick(self.now_s)
            self.deliver()

    def alert(self, **fields):
        self.rig.on_alert(an_alert(**fields), self.now_s)
        self.deliver()

    def checkup(self):
        self.rig.start_checkup(self.now_s, self.outcomes.append)
        self.deliver()


def write_printer_cfg(root, serial, more=""):
    (config := root / "home/pi/printer_data/config/printer.cfg").parent.mkdir(parents=True)
    config.write_text(f"[mcu]\nserial: {serial}\n{more}")
    return config


def plug(root, number, *names):
    """Make ttyUSB`number` under `root`, with udev's links. Returns its by-path name."""
    by_path = f"/dev/serial/by-path/platform-usb-0:1.{number}:1.0-port0"
    for name in (by_path, *names):
        (link := root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(root / f"dev/ttyUSB{number}")
    (root / f"dev/ttyUSB{number}").touch()
    return by_path
