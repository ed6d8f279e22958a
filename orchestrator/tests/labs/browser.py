"""Uses a page as a person would: browser.py SCENARIO URL [PICTURE]."""

import os
import subprocess
import sys

from webdriver import BACKSPACE, END, ENTER, ESCAPE, HOME, RIGHT, TAB, Browser

# For each link, the whole pixel on it that is furthest from all other links and outside all nodes.
CLEAREST_POINTS = """
const toScreen = (path, share) => {
  const point = path.getPointAtLength(share * path.getTotalLength());
  return point.matrixTransform(path.getScreenCTM());
};
const lines = all('.link').map(path => [toScreen(path, 0), toScreen(path, 1)]);
const boxes = all('[data-node] rect').map(rect => rect.getBoundingClientRect());
const distance = ([x, y], [a, b]) => {
  const [dx, dy] = [b.x - a.x, b.y - a.y];
  const t = Math.max(0, Math.min(1, ((x - a.x) * dx + (y - a.y) * dy) / (dx * dx + dy * dy)));
  return Math.hypot(x - a.x - t * dx, y - a.y - t * dy);
};
return lines.map(([a, b], link) => {
  let best = {clearance: -Infinity};
  for (let t = 0.1; t < 0.9; t += 0.02) {
    const [x, y] = [Math.round(a.x + t * (b.x - a.x)), Math.round(a.y + t * (b.y - a.y))];
    if (boxes.some(it => x >= it.left && x <= it.right && y >= it.top && y <= it.bottom)) continue;
    const distances = lines.map(line => distance([x, y], line));
    const clearance = Math.min(...distances.toSpliced(link, 1)) - distances[link];
    if (clearance > best.clearance) best = {clearance, point: [x, y]};
  }
  return best.point;
});
"""


def testbed(*words):
    subprocess.run([os.environ["TESTBED"], *words], check=True, stdout=subprocess.DEVNULL)


def middle_of_link(page, link):
    return page.run(f"""
        const path = $('[data-link="{link}"]');
        const point = path.getPointAtLength(path.getTotalLength() / 2);
        const onScreen = point.matrixTransform(path.getScreenCTM());
        return [onScreen.x, onScreen.y];
    """)


def live(page):
    """A stream runs from h1 to h3 of lab3-shuffle's network, under predictive routing."""
    page.expect_text(".transfers", "h1 › leaf1 › spine")
    page.expect_text(".decisions", "first packet")
    page.expect("all('.link').some(it => it.style.strokeWidth > 7)")
    page.click("[data-node=leaf1]")
    page.expect_text("#detail", "output:controller")
    page.expect("/output:\\d+ \\(h1\\)/.test($('#detail').textContent)")
    assert page.box(".pane")["right"] <= page.box("#detail")["left"] + 1
    page.press(ESCAPE)
    page.expect("$('#detail').hidden")

    page.click("[name=search]")
    page.press("H1-leaf1" + ENTER)
    page.expect_text("#detail h2", "100 Mbit/s")
    page.expect_text("#detail .chart", "Rate (Mbit/s)")
    page.press(TAB + TAB + "fast" + ENTER)
    page.expect_text("#detail .failure", "fast")
    page.press(4 * BACKSPACE + "3 Mbit/s" + ENTER)
    page.expect_text("#detail h2", "3 Mbit/s")
    # The line of the limit steps down, so the past is drawn against the limit that it had.
    heights = "$('.there.limit').getAttribute('d').match(/ [\\d.]+/g)"
    page.expect(f"new Set({heights}).size === 2")
    page.press(TAB + TAB + ENTER)
    page.expect("$('.link.down')")

    # The pointer rests on the lists, and they go on all the same.
    page.point_at(page.middle(".panels"))
    page.expect_text(".transfers", "None")

    page.click("#play")
    page.expect("$('#detail fieldset').disabled")
    page.click("#play")
    page.expect("!$('#detail fieldset').disabled")

    start = page.value("$('#time').min")
    testbed("add", "host", "extra", "leaf1")
    page.expect("$('[data-node=extra]')")
    assert page.value("$('#time').min") == start
    page.click("#time")
    page.press(HOME)
    page.expect("!$('[data-node=extra]')")
    page.click("#play")

    page.run("window.realFetch = fetch; window.fetch = () => Promise.reject(new Error('cut'))")
    page.expect_text(".verdict", "no contact")
    page.run("window.fetch = realFetch")
    page.expect("$('#notice').hidden && !$('.verdict').textContent.includes('contact')")

    page.emulate("setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    background = "getComputedStyle(document.documentElement).backgroundColor"
    assert page.value(background) == "rgb(23, 25, 28)"


def two_labs(page):
    """The labs `first` and `second` are up. Two links join s1 and s2 in the second."""
    page.expect_text("h1", "first")
    page.expect_text("#labs", "second")
    page.press(TAB + "s")
    page.expect_text("h1", "second")

    for link, port in [(2, 2), (3, 3)]:
        rules = [f"in_port=1,actions=output:{port}", f"in_port={port},actions=output:1"]
        for switch in ["s1", "s2"]:
            for rule in rules:
                tool = ["ovs-ofctl", "-O", "OpenFlow13", "add-flow", switch, rule]
                testbed("exec", "--lab", "second", switch, "--", *tool)
        command = [os.environ["TESTBED"], "iperf", "--lab", "second", "h1", "h2", "--time", "60s"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as stream:
            page.expect(f"$('[data-link=\"{link}\"]').style.strokeWidth > 7")
            page.point_at(page.middle(".transfers li"))
            path = f"$('[data-link=\"{link}\"]').getAttribute('d')"
            page.expect(f"all('.traced').some(it => it.getAttribute('d') === {path})")
            page.expect("all('.traced').length === 3")
            if link == 3:
                testbed("down", "second")
            stream.terminate()
    page.expect_text(".verdict", "ended")
    assert page.value("all('.link').every(it => it.style.strokeWidth < 4)")

    # The choice was this tab's alone, and does not keep it from the next lab.
    assert (
        page.value("fetch('data/news?lab=0&seen=0').then(it => it.json()).then(it => it.shown)")
        == "first"
    )
    testbed("up", "single", "--name", "third")
    page.expect_text("h1", "third")


def fat_tree(page):
    """Every link of fattree,8 can be picked, and the view zooms and moves."""
    page.expect("all('.link').length === 384")
    # Each pick opens the side panel, and the first of them makes the network narrower.
    page.click("[data-node=c1]")
    page.expect_text("#detail h2", "c1")
    points = page.run(CLEAREST_POINTS)
    page.run("""
        window.opened = [];
        const note = () => opened.push($('#detail h2').textContent);
        document.addEventListener('pointerup', note);
    """)
    page.click_each(points)
    for link, heading in enumerate(page.value("window.opened")):
        assert f"(link {link + 1})" in heading, (link, heading)
    assert page.value("opened.length") == 384

    node = "[data-node=c1]"
    width = page.box(node)["width"]
    page.turn_wheel(page.middle(node), -100)
    page.expect(f"$('{node}').getBoundingClientRect().width > {1.1 * width}")
    page.click("[name=in]")
    x, y = page.middle(".network")
    before = page.box(node)["x"]
    page.drag((x, y), (x - 50, y))
    assert abs(page.box(node)["x"] - (before - 50)) < 2
    page.press(RIGHT)
    assert page.box(node)["x"] < before - 60
    page.press("0")
    assert abs(page.box(node)["width"] - width) < 1


def replay(page):
    page.expect_text(".pane:first-child h1", "default")
    page.expect_text(".pane:last-child h1", "predictive")
    slider = page.box("#time")
    page.click_at((slider["x"] + slider["width"] / 4, slider["y"] + slider["height"] / 2))
    page.expect_text(".pane:first-child .transfers", "› spine1 ›")
    page.expect_text(".pane:first-child .tasks", "reduce: shuffle")
    page.expect_text(".pane:last-child .decisions", "announced")
    page.point_at(page.middle(".transfers li"))
    page.expect("$('.traced')")
    page.click_at(middle_of_link(page, 0))
    page.expect("$('#detail .chart') && !$('#detail form')")

    page.click("#time")
    page.press(END)
    page.expect("all('.verdict').every(it => it.textContent.startsWith('ended'))")
    assert page.value("all('.link').every(it => it.style.strokeWidth < 4)")
    page.press(HOME)
    page.expect("!$('.verdict').textContent.startsWith('ended')")


def report(page):
    """No table, figure or page is wider than a phone, and dark mode is dark."""
    page.emulate(
        "setDeviceMetricsOverride", width=360, height=740, deviceScaleFactor=1, mobile=True
    )
    assert page.value("document.documentElement.scrollWidth") <= 360
    assert page.value("all('.table').every(it => it.scrollWidth <= it.clientWidth)")
    assert page.value("all('figure').every(it => it.scrollWidth <= it.clientWidth)")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.value(background) == "rgb(255, 255, 255)"
    page.emulate("setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    assert page.value(background) == "rgb(23, 25, 28)"
    page.expect_text("#terms", "in doubt")


SCENARIOS = {it.__name__: it for it in [live, two_labs, fat_tree, replay, report]}

if __name__ == "__main__":
    browser = Browser()
    try:
        browser.call("/url", url=sys.argv[2])
        SCENARIOS[sys.argv[1]](browser)
        # The rate that was refused is the one error that is meant to be there.
        errors = browser.errors()
        assert all("status of 400" in message for message in errors), errors
    finally:
        for path in sys.argv[3:]:
            browser.save_picture(path)
        browser.close()
