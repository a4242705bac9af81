"""Debian's Firefox, driven through WebDriver BiDi. Playwright needs a build of its own."""

import itertools
import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from websockets.sync.client import connect

from tests.support.waiting import wait_for

# With name resolution off, Firefox can reach only the test's own address.
_PREFERENCES = 'user_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n'


class Firefox:
    def __init__(self, socket):
        self._socket, self._numbers = socket, itertools.count()
        self.errors = []
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])
        self._tab = self._ask("browsingContext.create", type="tab")["context"]
        self.tell("browsingContext.setViewport", viewport={"width": 1280, "height": 900})

    def _ask(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(120))).get("id") != number:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def tell(self, method, **params):
        return self._ask(method, context=self._tab, **params)

    def open(self, url):
        self.tell("browsingContext.navigate", url=url, wait="complete")

    def until(self, expression):
        """Returns the expression's value once that is true."""

        def value():
            result = self._ask(
                "script.evaluate",
                expression=f"JSON.stringify(({expression}) ?? null)",
                target={"context": self._tab},
                awaitPromise=False,
            )
            return result["type"] == "success" and json.loads(result["result"]["value"])

        return wait_for(value, lambda: f"{expression}; the page's errors: {self.errors}")

    def sees(self, selector, text):
        self.until(f"Boolean({_find(selector, text)})")

    def box(self, selector, text=""):
        return self.until(
            f"((found) => (found.scrollIntoView({{block: 'center'}}), "
            f"found.getBoundingClientRect()))({_find(selector, text)})"
        )

    def drag(self, box, start, stop):
        """Drag between two fractions of the box's width."""
        y = round(box["y"] + box["height"] / 2)
        first, last = (
            {"type": "pointerMove", "x": round(box["x"] + share * box["width"]), "y": y}
            for share in (start, stop)
        )
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        mouse = {"type": "pointer", "id": "mouse", "actions": [first, down, last, up]}
        self.tell("input.performActions", actions=[mouse])

    def click(self, selector, text=""):
        self.drag(self.box(selector, text), 0.5, 0.5)

    def type(self, text):
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.tell("input.performActions", actions=[{"type": "key", "id": "keys", "actions": keys}])


def _find(selector, text):
    return (
        f"[...document.querySelectorAll({json.dumps(selector)})].find((each) => "
        f"each.checkVisibility() && each.textContent.includes({json.dumps(text)}))"
    )


@contextmanager
def firefox(folder):
    """Start Firefox. Any script error in its pages fails the test."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("needs Firefox: apt install firefox-esr")
    folder.mkdir()
    (folder / "user.js").write_text(_PREFERENCES)
    log = folder / "output.log"
    command = [program, "--headless", "--profile", folder, "--remote-debugging-port", "0"]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        try:
            found = wait_for(lambda: re.search(r"(ws://\S+)\n", log.read_text()), log.read_text)
            with connect(f"{found[1]}/session", proxy=None, max_size=None) as socket:
                browser = Firefox(socket)
                yield browser
                assert not browser.errors
        finally:
            process.terminate()
