"""Opens a record's torch snapshot in PyTorch's own viewer, in Chromium.

python -m tests.views.torch_viewer RECORD [PICTURE.png]
"""

import base64
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.views.jobs import render
from tests.views.readers import ORIGIN, fetched

# The viewer imports d3 and parts of it by their addresses. Each is answered from Debian's build of the whole.
D3_MODULE = "export const {axisLeft, scaleLinear, zoom, zoomIdentity, brushX} = window.d3;"
VIEWS = ["Active Memory Timeline", "Allocator State History", "Active Cached Segment Timeline"]


def look(browser, snapshot, picture=None):
    """For each view: how many shapes it drew, and its text. The timeline's has the stack of its first block."""
    script, d3 = fetched("MemoryViz.js").read_text(), fetched("d3.min.js").read_text()
    # Debian's build is a script, which leaves `d3` as a global.
    script = script.replace("import * as d3 from", "import")
    files = json.dumps([{"name": "snapshot", "base64": base64.b64encode(snapshot.read_bytes()).decode()}])
    start = f'import {{add_local_files}} from "./MemoryViz.js"; add_local_files({files}, "{VIEWS[0]}")'
    page, errors = browser.new_page(), []
    page.set_default_timeout(300_000)
    page.on("pageerror", lambda error: errors.append(error.message))

    def answer(route):
        url = route.request.url
        if url == ORIGIN:
            body = f'<!doctype html><body><script>{d3}</script><script type="module">{start}</script>'
            return route.fulfill(body=body, content_type="text/html; charset=utf-8")
        body = script if url == ORIGIN + "MemoryViz.js" else D3_MODULE
        return route.fulfill(body=body, content_type="text/javascript", headers={"Access-Control-Allow-Origin": "*"})

    page.context.route("**/*", answer)
    page.goto(ORIGIN)
    assert errors == []
    page.locator("polygon").first.dispatch_event("mouseover")
    if picture:
        page.screenshot(path=picture)
    seen = {}
    for view in VIEWS:
        page.locator("select").nth(1).select_option(view)
        shown = page.locator("body > div").last
        seen[view] = shown.locator("polygon, rect").count(), shown.inner_text()
    page.close()
    assert errors == []
    return seen


def main(record, picture=None):
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        print(render("--torch-snapshot", Path(folder) / "snapshot", record), end="")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for view, (shapes, text) in look(browser, Path(folder) / "snapshot", picture).items():
            print(f"{view}: {shapes} shapes\n{text[:1500]}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
