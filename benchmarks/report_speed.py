"""The size of the HTML report, and how quickly headless Chromium opens and redraws it, on generated events.

Run `python benchmarks/report_speed.py`. It prints the table of docs/report.md, and exits 1 if a goal is
missed. The peer is a plain plotly timeline, with a bar for each event.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
import plotly.graph_objects as go
from generated_trace import generate
from measuring import STREAMSCOPE
from playwright.sync_api import sync_playwright

from streamscope.trace.storage import write_runs

SMALL, LARGE = 100_000, 1_000_000
OPENINGS, ROUNDS, FRAMES = 3, 5, 20
MOST_MB, LEAST_SPEEDUP, MOST_REDRAW_GROWTH = 25, 10, 2
SETTLE_MS = 5000  # for the charts in sight, whose frames are not the timeline's
WINDOW = {"width": 1400, "height": 1000}
DRAWN = "#panels[aria-busy=false]"

TIME_OPENING = """window.opened = new Promise((done) => {
    const observer = new MutationObserver(() => {
        if (!document.querySelector("SELECTOR")) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now())));
    });
    observer.observe(document, { subtree: true, attributeFilter: ["class", "aria-busy"] });
});"""
# Times each frame's callback. Reading a pixel makes the canvas finish its painting within that time.
TIME_FRAMES = """
const request = requestAnimationFrame;
const probe = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
window.requestAnimationFrame = (draw) => request(() => {
    const started = performance.now();
    draw();
    probe.drawImage(document.querySelector(".panel canvas"), 0, 0);
    probe.getImageData(0, 0, 1, 1);
    window.frameTook?.(performance.now() - started);
});
"""
# Everything stays in view, which is where the number of events matters most.
REDRAW = """async (frames) => {
    const took = [];
    for (let frame = 0; frame < frames; frame++) {
        document.getElementById(frame % 2 ? "fit-all" : "zoom-out").click();
        const ms = await new Promise((done) => (window.frameTook = done));
        if (frame % 2) took.push(ms);
    }
    return took;
}"""


def write_report(events, folder):
    trace, page = folder / f"{events}.json", folder / f"{events}.html"
    write_runs([generate(events)], trace)
    subprocess.run([*STREAMSCOPE, "report", trace, "-o", page], check=True, capture_output=True)
    return page


def write_peer(events, folder):
    trace, page = generate(events), folder / "plotly.html"
    rows = [
        trace.ranges.assign(row="stages"),
        trace.calls.assign(row="thread"),
        trace.work.assign(row="stream " + trace.work["stream"].astype(str)),
    ]
    bars = pd.concat([table[["start", "end", "row", "name"]] for table in rows])
    lengths, names = bars["end"] - bars["start"], bars["name"].astype(str)
    go.Figure(
        go.Bar(base=bars["start"], x=lengths, y=bars["row"], hovertext=names, orientation="h")
    ).write_html(page, post_script="document.body.classList.add('drawn')")
    return page


def seconds_to_open(context, path, drawn):
    """From asking for the file until the frame that shows the whole timeline has been made."""
    page = context.new_page()
    page.add_init_script(TIME_OPENING.replace("SELECTOR", drawn))
    page.goto(path.as_uri(), timeout=0)
    seconds = page.evaluate("opened") / 1000
    page.close()
    return seconds


def redraw_ms(context, paths):
    """The pages take turns, so that a busy moment of the machine meets both."""
    pages, took = [context.new_page() for _ in paths], [[] for _ in paths]
    for page, path in zip(pages, paths, strict=True):
        page.add_init_script(TIME_FRAMES)
        page.goto(path.as_uri())
        page.wait_for_selector(DRAWN)
        page.wait_for_timeout(SETTLE_MS)
    for _ in range(ROUNDS):
        for page, own in zip(pages, took, strict=True):
            own += page.evaluate(REDRAW, FRAMES)
    for page in pages:
        page.close()
    return list(map(median, took))


def main():
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        reports = [write_report(events, Path(name)) for events in (SMALL, LARGE)]
        peer = write_peer(SMALL, Path(name))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        context = browser.new_context(offline=True, viewport=WINDOW)
        opens = [median(seconds_to_open(context, path, DRAWN) for _ in range(OPENINGS)) for path in reports]
        redraws = redraw_ms(context, reports)
        peer_opens = seconds_to_open(context, peer, "body.drawn")
        *sizes, peer_size = (path.stat().st_size / 1e6 for path in (*reports, peer))
        print(f"Generated events; Chromium {browser.version}, headless, without a GPU\n")
    print("| Page | Events | Size | Opens in | Redraw |\n|---|--:|--:|--:|--:|")
    for events, size, seconds, ms in zip((SMALL, LARGE), sizes, opens, redraws, strict=True):
        print(f"| streamscope | {events:,} | {size:.1f} MB | {seconds:.2f} s | {ms:.1f} ms |")
    print(f"| plotly bars | {SMALL:,} | {peer_size:.1f} MB | {peer_opens:.2f} s | |")
    speedup, growth = peer_opens / opens[1], redraws[1] / redraws[0]
    print(
        f"| At a million | | {sizes[1]:.1f} MB | {speedup:.1f}× quicker than plotly | {growth:.2f}× as long |"
    )
    print(f"| Goal | | ≤ {MOST_MB} MB | ≥ {LEAST_SPEEDUP}× | ≤ {MOST_REDRAW_GROWTH}× |")
    return int(sizes[1] > MOST_MB or speedup < LEAST_SPEEDUP or growth > MOST_REDRAW_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
