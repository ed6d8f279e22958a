"""Drives headless Chromium as a person would: with a pointer at coordinates, and with keys."""

import base64
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request

FLAGS = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
FLAGS += ["--disable-component-update", "--window-size=1600,1000"]
FLAGS += ["--no-sandbox"] if os.geteuid() == 0 else []
PRELUDE = """
const $ = selector => document.querySelector(selector);
const all = selector => [...document.querySelectorAll(selector)];
"""

# WebDriver's codes for keys that type no letter.
TAB = "\ue004"
ENTER = "\ue007"
ESCAPE = "\ue00c"
END = "\ue010"
HOME = "\ue011"
BACKSPACE = "\ue003"
RIGHT = "\ue014"


def move_to(point):
    return {"type": "pointerMove", "x": round(point[0]), "y": round(point[1]), "duration": 0}


PRESS = {"type": "pointerDown", "button": 0}
RELEASE = {"type": "pointerUp", "button": 0}


class Browser:
    def __init__(self):
        self.driver = subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE)
        started = next(line for line in self.driver.stdout if b"successfully" in line)
        self.address = f"http://127.0.0.1:{int(started.split()[-1].rstrip(b'.'))}/session"
        options = {"binary": shutil.which("chromium"), "args": FLAGS}
        wishes = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}}
        self.address += "/" + self.call("", capabilities={"alwaysMatch": wishes})["sessionId"]

    def call(self, path, method="POST", **body):
        data = json.dumps(body).encode() if method == "POST" else None
        request = urllib.request.Request(self.address + path, data, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(direct.open(request, timeout=60))["value"]

    def run(self, script):
        return self.call("/execute/sync", script=PRELUDE + script, args=[])

    def value(self, expression):
        return self.run(f"return {expression}")

    def expect(self, condition):
        for _ in range(300):
            if self.value(f"Boolean({condition})"):
                return
            time.sleep(0.1)
        sys.exit(f"never true: {condition}\n{self.value('document.body.innerText')}")

    def expect_text(self, selector, text):
        self.expect(f"$({selector!r})?.textContent.includes({text!r})")

    def box(self, selector):
        self.expect(f"$({selector!r})")
        return self.value(f"$({selector!r}).getBoundingClientRect().toJSON()")

    def middle(self, selector):
        box = self.box(selector)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def use_pointer(self, *actions):
        self.call("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])

    def point_at(self, point):
        self.use_pointer(move_to(point))

    def click_at(self, point):
        self.use_pointer(move_to(point), PRESS, RELEASE)

    def click_each(self, points):
        self.use_pointer(*[it for point in points for it in (move_to(point), PRESS, RELEASE)])

    def click(self, selector):
        self.click_at(self.middle(selector))

    def drag(self, start, end):
        self.use_pointer(move_to(start), PRESS, move_to(end), RELEASE)

    def turn_wheel(self, point, distance):
        turn = {**move_to(point), "type": "scroll", "deltaX": 0, "deltaY": distance}
        self.call("/actions", actions=[{"type": "wheel", "id": "wheel", "actions": [turn]}])

    def press(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ["keyDown", "keyUp"]]
        self.call("/actions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def emulate(self, command, **parameters):
        self.call("/goog/cdp/execute", cmd=f"Emulation.{command}", params=parameters)

    def errors(self):
        return [entry["message"] for entry in self.call("/se/log", type="browser")]

    def save_picture(self, path):
        with open(path, "wb") as picture:
            picture.write(base64.b64decode(self.call("/screenshot", "GET")))

    def close(self):
        self.call("", "DELETE")
        self.driver.terminate()
