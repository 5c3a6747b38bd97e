"""How soon the studio shows a graph of 5,000 nodes, and how it answers afterwards. Needs `make ui`."""

import os
import random
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.timing import publish
from tests.support.server import running_server

NODES = 5000
ROUNDS = 3
MOST_SECONDS_TO_SHOW = 3.0
MOST_MS_TO_ANSWER = 200

# Notes, from the start of the navigation, when the canvas holds the whole graph.
WATCH = """
    window.times = {longest: 0};
    new PerformanceObserver(list => {
        for (const task of list.getEntries()) if (times.shown) times.longest = Math.max(times.longest, task.duration);
    }).observe({type: "longtask"});
    (function look() {
        const canvas = document.querySelector("canvas[role=application]");
        if (canvas?.hasAttribute("width") && canvas.ariaBusy === "false") times.shown = performance.now();
        else requestAnimationFrame(look);
    })();
"""
PAN = """async canvas => {
    const frames = [];
    for (let last = await new Promise(requestAnimationFrame); frames.length < 60; ) {
        canvas.dispatchEvent(new WheelEvent("wheel", {deltaY: frames.length % 2 ? -40 : 60, cancelable: true}));
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - last);
        last = now;
    }
    return frames;
}"""
# From a key to the frame after the one in which the selection has changed.
STEP = """async canvas => {
    const text = () => document.querySelector("aside").textContent, before = text(), start = performance.now();
    canvas.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowDown", bubbles: true}));
    while (text() === before) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""


def residual_blocks() -> Iterator[str]:
    yield "block residual(x) { return relu(x + (x |> conv(8, 1) |> relu |> conv(8, 1))) }"
    yield f"for i in 0..{NODES // 5} {{ x = residual(x) }}"


def random_branches() -> Iterator[str]:
    """Each pair of nodes joins the last tensor with one of the 30 before it, so no two stretches are alike."""
    chance = random.Random(0)
    yield "t0 = x"
    for at in range(NODES // 2):
        yield f"t{at + 1} = tanh(t{at} + t{chance.randint(max(0, at - 30), at)})"
    yield f"x = t{NODES // 2}"


MODELS: dict[str, Callable[[], Iterator[str]]] = {
    "Residual blocks": residual_blocks,
    "Random branches": random_branches,
}


def visit(page: Page, address: str) -> list[float]:
    """Seconds until it shows; then milliseconds for a frame, a key and the longest task."""
    page.add_init_script(WATCH)
    page.goto(address)
    page.wait_for_function("() => times.shown", polling=200)
    canvas = page.get_by_role("application", name="Graph")
    near = statistics.median(canvas.evaluate(PAN))
    canvas.press("0")
    far = statistics.median(canvas.evaluate(PAN))
    key = statistics.median(canvas.evaluate(STEP) for _ in range(9))
    times = page.evaluate("times")
    return [times["shown"] / 1e3, max(near, far), key, times["longest"]]


def cold_visit(browser: Browser, url: str, token: str, model_id: str) -> list[float]:
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(120_000)
        return visit(context.new_page(), f"{url}/models/{model_id}/graph#token={token}")


def main() -> None:
    lines = [
        "| Graph | Shows after | A frame while panning | A key | Longest task |",
        "| --- | --- | --- | --- | --- |",
    ]
    misses = []
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(Path(folder)) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell") or shutil.which("chromium")
        )
        for title, write in MODELS.items():
            source = [
                "weights seed 1",
                "input first: float32[1, 4, 4, 8]",
                "x = first",
                *write(),
                "output x",
            ]
            path = Path(folder) / "large.nnl"
            path.write_text("\n".join(source))
            model = server.succeeded("models", server.upload(path)["id"])
            assert len(model["report"]["graph"]["nodes"]) == NODES
            rounds = [cold_visit(browser, server.url, server.token, model["id"]) for _ in range(ROUNDS)]
            shown, frame, key, task = map(statistics.median, zip(*rounds, strict=True))
            longest = f"{task:.0f} ms" if task else "under 50 ms"
            lines.append(f"| {title} | {shown:.1f} s | {frame:.0f} ms | {key:.0f} ms | {longest} |")
            if shown > MOST_SECONDS_TO_SHOW or max(frame, key) > MOST_MS_TO_ANSWER:
                misses.append(title)
        method = (
            f"Measured in headless Chromium {browser.version.split('.')[0]} with an empty cache and no GPU, "
            f"on {os.cpu_count()} cores that also run the server; medians of {ROUNDS} visits."
        )
    text = "\n".join([*lines, "", method])
    print(text)
    assert not misses, f"too slow: {', '.join(misses)}"
    publish("results/service.md", "graph speed", text)


if __name__ == "__main__":
    main()
