"""In a real browser, other pages can neither read nor write, and the docs page works. Every page is on loopback."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright
from server.shop import TOKEN, ask, metrics

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

# Names under .test lead to loopback, as after DNS rebinding, and no other name leads anywhere.
FLAGS = [
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
REMOVAL = json.dumps({"ids": [3]})

ATTEMPTS = """async ([url, body]) => {
    const read = (path, options) => fetch(url + path, options).then(r => r.text(), () => "");
    const load = tag => new Promise(done => document.body.append(Object.assign(
        document.createElement(tag), {src: url + "/info", onload: () => done(tag), onerror: () => done("")})));
    const seen = [
        await read("/info"),
        await read("/health", {mode: "no-cors"}),
        await read("/remove", {method: "POST", body, headers: {"Content-Type": "application/json"}}),
        await read("/remove", {method: "POST", body, mode: "no-cors"}),
        await read("/remove", {method: "POST", body: new Blob([body]), mode: "no-cors"}),
        await load("script"),
    ];
    return seen.join("");
}"""


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        page = browser.new_page()
        page.set_default_timeout(300_000)
        yield page


@pytest.fixture(scope="module")
def site_port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text("<p>Another site</p>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site.server_port
        site.shutdown()


def refused_removals(client):
    return metrics(client).get('nearish_requests_total{path="/remove",status="403"}', 0)


@pytest.mark.parametrize("host", ["page.test", "127.0.0.1"])
def test_another_page_can_neither_read_nor_write(page, site_port, writer, host):
    before, url = refused_removals(writer), writer.server.url
    page.goto(f"http://{host}:{site_port}/")
    assert page.evaluate(ATTEMPTS, [url, REMOVAL]) == ""
    page.set_content(f"""<form method=post enctype=text/plain action="{url}/remove">
        <input name='{{"ids": [3], "where": {{"brand": {{"$ne": "' value='"}}}}}}'><button>Go</button></form>""")
    with page.expect_navigation() as navigation:
        page.click("button")
    assert navigation.value.status == 403
    assert refused_removals(writer) - before >= 4  # so the server stopped them, and not the browser alone
    assert ask(writer, "/get", ids=[3])["ids"] == [3]


def test_a_rebound_name_can_neither_read_nor_write(page, writer, locked):
    attempt = """body => Promise.all([
        fetch("/info"), fetch("/remove", {method: "POST", body, headers: {"Content-Type": "application/json"}}),
    ]).then(answers => answers.map(answer => answer.status))"""
    for client, status in ((writer, 403), (locked, 401)):
        page.goto(f"http://rebound.test:{client.server.port}/health")
        assert page.evaluate(attempt, REMOVAL) == [status, status]
        assert ask(client, "/get", ids=[3])["ids"] == [3]


def test_the_docs_page_works_from_a_link_and_loads_nothing_from_elsewhere(page, site_port, locked):
    url, asked = locked.server.url, []
    page.goto(f"http://page.test:{site_port}/")
    page.set_content(f'<a href="{url}/">Docs</a>')
    page.on("request", lambda request: asked.append(request.url))
    page.click("a")
    page.get_by_role("button", name="Authorize").first.click()
    page.locator(".modal-ux input").fill(TOKEN)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()
    operation = page.locator("#operations-Read-get")
    operation.click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text("2024-01-18", timeout=300_000)
    assert all(each.startswith((f"{url}/", "data:")) for each in asked), asked
