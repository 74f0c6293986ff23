"""Every view in real headless Chromium, on an archive whose every text tries to be markup."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

import metasearch
from metasearch.store import Store
from tests import letters
from tests.loopback import Loopback

pytestmark = pytest.mark.lengthy

MARKUP = "</script></pre><img src=x onerror=\"document.title='owned'\"><b id=planted>{{7*7}}' \"\x1b[31m"
REPLY = f"""{MARKUP} is my reason.
```python
GUIDANCE = {MARKUP!r}

def planning(ctx):
    ctx.sample("Count each r in rr", 2)
    return ctx.call("spell", word=ctx.task.split()[-1], note={MARKUP!r})
```"""
expect.set_options(timeout=60_000)  # a busy machine takes seconds to draw a chart


def spell(word: str, note: str) -> str:
    return f"{note} {'-'.join(word)}"


def searched(server, runs_dir, **flags):
    rows = [row | {"question": f"{MARKUP} {row['question']}"} for row in letters.rows(60)]
    models = {"model": "openai/worker", "api_base": server.url, "price": (1, 2), "meta_model": "openai/writer"}
    data = letters.write_csv(runs_dir.parent / "<i id=planted>&.csv", rows)
    return metasearch.search(data, runs_dir=runs_dir, progress=False, tools=[spell], warmup=0, **models, **flags)


@contextlib.contextmanager
def browsing(runs_dir):
    command = [sys.executable, "-m", "metasearch", "browse", "--port", "0", "--runs-dir", runs_dir, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield json.loads(b"".join(iter(process.stdout.readline, b"}\n")) + b"}")["url"].rstrip("/")
        finally:
            process.terminate()
            assert (process.wait(), b"Traceback" in process.stderr.read()) == (0, False)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    runs_dir = tmp_path_factory.mktemp("site") / "runs"
    server = Loopback(lambda r: REPLY if r["model"] == "writer" else f"{MARKUP}\n{letters.worker(r)}")
    result = searched(server, runs_dir, max_designs=4, instructions=MARKUP)
    held = searched(server, runs_dir, max_designs=1, hold=True)
    with browsing(runs_dir) as url:
        run = f"{url}/runs/{result.run}"
        yield SimpleNamespace(url=url, run=run, result=result, held=held, runs_dir=runs_dir, server=server)
    server.stop()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        assert not os.environ.get("CI"), "Chromium is not installed"
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """It fails its test on any console error, and on any request that leaves this machine."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 900}), []
    page = context.new_page()
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "request", lambda sent: sent.url.startswith(("http://127.0.0.1", "file:", "data:")) or faults.append(sent.url)
    )
    yield page
    context.close()
    assert faults == []


def is_sound(page):
    wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return not wide and page.title() != "owned" and page.locator("#planted, main img").count() == 0


@pytest.mark.parametrize("width", [1280, 375])
def test_a_reader_can_reach_every_view_and_all_text_stays_text(page, site, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(site.url)
    expect(page.locator("tbody tr")).to_have_count(2)
    assert is_sound(page)

    page.locator("tr", has_text=site.result.run).get_by_role("link").click()
    assert page.locator(".headline").text_content().splitlines() == str(site.result).splitlines()[:2]
    expect(page.locator(".chart .main-svg .cartesianlayer")).to_have_count(5)
    expect(page.locator("#chart-tree .point")).to_have_count(4)
    assert page.locator("#chart-tree .textpoint").first.text_content() == "baseline" and is_sound(page)

    page.get_by_text("See the rows that the winner fixed").click()
    page.wait_for_selector("#fixed")
    assert page.locator("#fixed tbody tr").count() > 5 and page.locator("#broken").count() == 0 and is_sound(page)

    page.locator("#fixed tbody tr").first.get_by_role("link").last.click()
    assert page.locator(".call").count() == 4 and "Tool spell" in page.locator(".call h2").nth(2).inner_text()
    assert MARKUP in page.locator("pre").first.text_content() and is_sound(page)

    page.keyboard.press("u")
    expect(page.locator("blockquote")).to_contain_text("<b id=planted>{{7*7}}")
    assert page.locator(".branches .node").count() == 2 and page.locator(".node.tool").inner_text() == "spell"
    assert "+def planning(ctx):" in page.locator(".code .gi").all_inner_texts()
    assert f"metasearch export {site.result.winner.id[:8]} --run" in page.locator(".shell").inner_text()
    assert is_sound(page)

    page.goto(f"{site.url}/designs")
    assert page.locator("tbody tr").count() == 5 and is_sound(page)


def test_lists_are_searched_sorted_and_filtered_by_keyboard_and_keep_their_address(page, site):
    page.goto(f"{site.url}/designs")
    page.keyboard.press("/")
    page.keyboard.type("SPELL guidance\n")
    page.wait_for_url("**q=SPELL*")
    found = page.locator("td.id").all_inner_texts()
    assert site.result.winner.id[:8] in found and site.result.baseline.id[:8] not in found
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/designs/{found[0]}*")

    page.goto(f"{site.run}/designs/{site.result.baseline.id}?split=test")
    page.get_by_role("link", name="Score").click()
    scores = page.locator("#episodes .score").all_inner_texts()
    assert (len(scores), scores[0], scores[-1]) == (15, "100%", "0%")
    page.get_by_label("outcome").select_option("right")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#episodes .score")).to_have_count(round(15 * site.result.baseline.test_score))

    page.goto(f"{site.url}/?q=%25")
    expect(page.locator(".empty")).to_contain_text("No run matches")


def test_a_point_opens_its_design_and_charts_follow_the_theme(page, site):
    page.emulate_media(color_scheme="dark")
    page.goto(site.run)
    paper = page.locator("#chart-tree .main-svg").first
    expect(paper).to_have_css("background-color", "rgb(25, 29, 36)")
    page.get_by_role("button", name="Light or dark").click()
    page.reload()
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")

    page.locator("#chart-tree .point").first.click(force=True, delay=100)
    page.wait_for_url(f"**/designs/{site.result.baseline.id}")


def test_an_empty_archive_says_what_to_do_and_then_follows_a_search(page, site, tmp_path):
    go_on = threading.Event()
    server = Loopback(
        lambda request: (request["model"] == "writer" and go_on.wait(60) and REPLY) or letters.worker(request)
    )
    search = threading.Thread(target=searched, args=(server, tmp_path / "runs"), kwargs={"max_designs": 2})
    with browsing(tmp_path / "runs") as url:
        page.goto(url)
        expect(page.locator(".empty")).to_contain_text("metasearch search orders")
        assert not (tmp_path / "runs").exists()
        search.start()
        try:
            page.locator("tr", has_text="running").get_by_role("link").click()
            expect(page.locator(".headline")).to_contain_text("Searching")
            expect(page.locator("#chart-tree .point")).to_have_count(1)
        finally:
            go_on.set()
            search.join()
        expect(page.locator(".headline")).to_contain_text("Gain")
        expect(page.locator("#chart-tree .point")).to_have_count(2)
    server.stop()


def test_a_report_needs_nothing_else_and_holds_rows_only_if_asked(page, site, cli):
    cli("report", site.result.run, "--runs-dir", site.runs_dir)
    cli("report", site.result.run, "--runs-dir", site.runs_dir, "--no-rows", "-o", "bare.html")
    page.goto(Path("report.html").absolute().as_uri())

    expect(page.locator(".chart .main-svg .cartesianlayer")).to_have_count(5)
    links = page.eval_on_selector_all("a[href]", "all => all.map(each => each.getAttribute('href'))")
    assert links and all(link[0] == "#" and page.locator(link).count() == 1 for link in links)
    assert page.locator("article").count() >= 5 and page.locator(".call").count() >= 8 and is_sound(page)
    assert "Count each r in a" in Path("report.html").read_text()
    assert not any(row["question"][-14:] in Path("bare.html").read_text() for row in letters.rows(60))
    assert "is not a report" in cli("report", "--runs-dir", site.runs_dir, "-o", __file__, status=2).err


def ask(site, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(site.url.removeprefix("http://"))) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_the_server_refuses_a_foreign_host_and_any_change(site):
    assert ask(site, "/", Host="localhost:1")[0] == 200
    for host in ("evil.example", "127.0.0.1.evil.example", "localhost@evil.example"):
        assert [ask(site, path, Host=host)[0] for path in ("/", "/changes", "/static/page.js")] == [400] * 3
    assert ask(site, "/", "POST")[0] == 405


def test_odd_addresses_get_a_page_and_sealed_rows_stay_sealed(site):
    design = f"/runs/{site.result.run}/designs/{site.result.winner.id}"
    for path in ("/nowhere", "/runs/%3Cb%3E", f"{design}x", f"{design}/test/{10**30}", "/static/../server.py"):
        status, body = ask(site, path)
        assert (status, "Nothing here" in body, "<b>" in body) == (404, True, False)
    for query in ("page=0", "page=x", f"page={10**30}", "page=99", "sort=;drop", "q=%00'%22", "outcome=x&split=%ff"):
        assert [ask(site, f"{path}?{query}")[0] for path in ("/", "/designs", design)] == [200] * 3
    with Store(site.runs_dir) as archive:  # as after a pause in the middle of the test
        episode = archive.episodes(site.held.run)[0]
        archive.save(episode.sqlmodel_update({"split": "test", "input": "sealed-row"}))
    held = f"/runs/{site.held.run}/designs/{site.held.baseline.id}"
    assert "stay sealed" in ask(site, f"{held}/test/{episode.position}")[1]
    assert not any("sealed-row" in ask(site, path)[1] for path in (held, f"/runs/{site.held.run}/compare"))
    assert "sealed-row" not in str(metasearch.Archive(site.runs_dir).episodes(site.held.run))
