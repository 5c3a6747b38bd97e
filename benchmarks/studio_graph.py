"""How soon the studio shows a graph of 50,000 nodes, and how it answers afterwards. Needs `make ui`."""

import os
import random
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx import helper, numpy_helper
from playwright.sync_api import Browser, Locator, Page, sync_playwright

from benchmarks.timing import publish
from tests.support.server import running_server

NODES = 50_000
STRANDS = 20
ROUNDS = 3
FRAMES = 60
MOST_SECONDS_TO_SHOW = 5.0
MOST_MS_FOR_A_FRAME = 34
MOST_MS_FOR_A_KEY = 200

# Notes, from the start of the navigation, when the canvas holds the whole graph.
WATCH = """
    window.times = {};
    (function look() {
        const canvas = document.querySelector("canvas[role=application]");
        if (canvas?.hasAttribute("width") && canvas.ariaBusy === "false") times.shown = performance.now();
        else requestAnimationFrame(look);
    })();
"""
PAN = """async (canvas, count) => {
    const frames = [];
    for (let last = await new Promise(requestAnimationFrame); frames.length < count; ) {
        canvas.dispatchEvent(new WheelEvent("wheel", {deltaY: frames.length % 2 ? -60 : 60, cancelable: true}));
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


def chain() -> Iterator[onnx.NodeProto]:
    """Every other node has weights and a bias of its own."""
    for at in range(0, NODES, 2):
        scope = f"/layers.{at // 10}/{at % 10}"
        inputs = [f"t{at}", f"{scope}.weight", f"{scope}.bias"]
        yield helper.make_node("Conv", inputs, [f"t{at + 1}"], f"{scope}/Conv", kernel_shape=[1, 1])
        yield helper.make_node("Relu", [f"t{at + 1}"], [f"t{at + 2}"], f"{scope}/Relu")


def branches() -> Iterator[onnx.NodeProto]:
    """Twenty strands, whose nodes each join their own last tensor with any of the 200 before."""
    chance = random.Random(0)
    for at in range(1, NODES):
        reads = (max(0, at - STRANDS), chance.randint(max(0, at - 200), at - 1))
        yield helper.make_node("Max", [f"t{each}" for each in reads], [f"t{at}"], f"join{at}")
    yield helper.make_node("Sum", [f"t{NODES - 1 - at}" for at in range(STRANDS)], [f"t{NODES}"], "sum")


MODELS = {"A chain of convolutions": chain, "Random branches": branches}


def save(nodes: list[onnx.NodeProto], path: Path) -> Path:
    rng = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(rng.standard_normal(shape, np.float32) / 4, name)
        for node in nodes
        if node.op_type == "Conv"
        for name, shape in zip(node.input[1:], [(8, 8, 1, 1), (8,)], strict=True)
    ]
    first, last = (
        helper.make_tensor_value_info(f"t{at}", onnx.TensorProto.FLOAT, [1, 8, 4, 4]) for at in (0, NODES)
    )
    graph = helper.make_graph(nodes, "large", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def cpu_seconds() -> float:
    """Of the server and the browser, which are this process's descendants."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def pan(canvas: Locator) -> tuple[float, float]:
    """Milliseconds for a frame: on the clock, and of CPU time."""
    start = cpu_seconds()
    frame = statistics.median(canvas.evaluate(PAN, FRAMES))
    return frame, (cpu_seconds() - start) * 1e3 / FRAMES


def visit(page: Page, address: str) -> list[float]:
    """Seconds until it shows, and their CPU time; then milliseconds for a frame, its CPU time, and a key."""
    page.add_init_script(WATCH)
    start = cpu_seconds()
    page.goto(address)
    page.wait_for_function("() => times.shown", polling=200)
    opening = cpu_seconds() - start
    canvas = page.get_by_role("application", name="Graph")
    frames = [pan(canvas)]
    # Where boxes have just become patches, where they are a few pixels wide, and whole.
    for keys in ("---", "------", "0"):
        for key in keys:
            canvas.press(key)
        frames.append(pan(canvas))
    step = statistics.median(canvas.evaluate(STEP) for _ in range(9))
    return [page.evaluate("times.shown") / 1e3, opening, *map(max, zip(*frames, strict=True)), step]


def cold_visit(browser: Browser, url: str, token: str, model_id: str) -> list[float]:
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(120_000)
        return visit(context.new_page(), f"{url}/models/{model_id}/graph#token={token}")


def main() -> None:
    lines = [
        "| Graph | Shows after | Its CPU time | A frame while panning | Its CPU time | A key |",
        "| --- | --- | --- | --- | --- | --- |",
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
            model = server.upload(save(list(write()), Path(folder) / "large.onnx"))["id"]
            assert server.wait("models", model, seconds=1800)["status"] == "succeeded"
            rounds = [cold_visit(browser, server.url, server.token, model) for _ in range(ROUNDS)]
            shown, opening, frame, drawing, key = map(statistics.median, zip(*rounds, strict=True))
            lines.append(
                f"| {title} | {shown:.1f} s | {opening:.1f} s | {frame:.0f} ms | {drawing:.0f} ms | {key:.0f} ms |"
            )
            if shown > MOST_SECONDS_TO_SHOW or frame > MOST_MS_FOR_A_FRAME or key > MOST_MS_FOR_A_KEY:
                misses.append(title)
        method = (
            f"Measured in headless Chromium {browser.version.split('.')[0]} with an empty cache and no GPU, "
            f"on {os.cpu_count()} cores that also run the server; medians of {ROUNDS} visits. "
            f"Each is the file's own graph of {NODES:,} ONNX nodes. "
            "A frame is at the slowest of four zooms. CPU time is that of the browser and the server together."
        )
    text = "\n".join([*lines, "", method])
    print(text)
    assert not misses, f"too slow: {', '.join(misses)}"
    publish("results/service.md", "graph speed", text)


if __name__ == "__main__":
    main()
