"""Uses the page of `testbed watch` in headless Chromium: browser.py live|replay URL [PICTURE]."""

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
        prelude = "const $ = selector => document.querySelector(selector);"
        return self.call("/execute/sync", script=prelude + script, args=[])

    def click(self, selector):
        self.run(f"$({selector!r}).dispatchEvent(new MouseEvent('click', {{bubbles: true}}))")

    def expect(self, condition):
        for _ in range(300):
            if self.run(f"return Boolean({condition})"):
                return
            time.sleep(0.1)
        sys.exit(f"never true: {condition}\n{self.run('return document.body.innerText')}")

    def expect_text(self, selector, text):
        self.expect(f"$({selector!r})?.textContent.includes({text!r})")

    def close(self):
        self.call("", "DELETE")
        self.driver.terminate()


def live(page):
    """A stream runs from h1 to h3 of lab3-shuffle's network, under predictive routing."""
    page.expect_text(".transfers", "h1 › leaf1 › spine")
    page.expect_text(".decisions", "first packet")
    page.expect("[...document.querySelectorAll('.link')].some(it => it.style.strokeWidth > 7)")
    page.click("[data-node=leaf1]")
    page.expect_text("#detail", "output:controller")
    page.click("[data-link='0']")
    page.expect_text("#detail", "100 Mbit/s")
    for rate, outcome in [("fast", "#detail .failure"), ("3 Mbit/s", "#detail h2")]:
        page.run(f"$('[name=rate]').value = {rate!r}; $('#detail form').requestSubmit()")
        page.expect_text(outcome, rate)
    page.click("[name=fail]")
    page.expect("$('.link.down')")


def replay(page):
    page.expect_text(".pane:first-child h1", "default")
    page.expect_text(".pane:last-child h1", "predictive")
    page.run("$('#time').value = $('#time').max / 3; $('#time').oninput()")
    page.expect_text(".pane:first-child .transfers", "› spine1 ›")
    page.expect_text(".pane:first-child .tasks", "reduce: shuffle")
    page.expect_text(".pane:last-child .decisions", "announced")
    page.run("$('.transfers li').dispatchEvent(new PointerEvent('pointerover', {bubbles: true}))")
    page.expect("$('.traced')")
    page.click("[data-link='4']")
    page.expect("$('#detail polyline') && !$('#detail form')")


if __name__ == "__main__":
    browser = Browser()
    try:
        browser.call("/url", url=sys.argv[2])
        {"live": live, "replay": replay}[sys.argv[1]](browser)
        # The rate that was refused is the one error that is meant to be there.
        logged = [entry["message"] for entry in browser.call("/se/log", type="browser")]
        assert all("status of 400" in message for message in logged), logged
        for path in sys.argv[3:]:
            with open(path, "wb") as picture:
                picture.write(base64.b64decode(browser.call("/screenshot", "GET")))
    finally:
        browser.close()
