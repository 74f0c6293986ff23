"""Every view in real headless Chromium, on the archives of `browsing` and on searches that are under way."""

import contextlib
import http.client
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

import metasearch
from metasearch import wording
from metasearch.store import Store, Trial
from metasearch.web.shown_designs import ShownDesigns
from tests import letters, priced_models
from tests.browsing import HEBREW, LONG_NAME, MARKUP, TEST_ROWS, UNSPACED, models, prepare, serving
from tests.conftest import ROOT, use_stand_ins
from tests.loopback import Failure, Loopback

pytestmark = pytest.mark.lengthy

PHONE = {"width": 375, "height": 800}
# A page asks for changes every two seconds, which is too long for a test to wait.
QUICK_POLLS = "const wait = setTimeout; window.setTimeout = (work, delay) => wait(work, delay === 2000 ? 100 : delay)"
STALLED_OWNER = """
from metasearch.store import Charge, Store

archive = Store()
[run] = archive.searches()
with archive.sole_owner(run.id):
    archive.save(run.sqlmodel_update({"status": "running"}))
    archive.add_charge(Charge(run_id=run.id, purpose="meta", model="writer", usd=3, tokens=10, estimated=True))
    input()
"""
STALLED_SEARCH = """
import sys, time, types, pytest, metasearch
from tests import browsing, conftest, letters, loopback

def script(request):
    if len(server.requests) in (3, 5):
        print(server.bill, flush=True)
        sys.stdin.readline()
    return letters.worker(request)

conftest.use_stand_ins(pytest.MonkeyPatch(), types.SimpleNamespace(launcher=None))
server = loopback.Loopback(script)
flags = browsing.models(server, (1000, 2000))
metasearch.search(letters.rows(32), **flags, budget=50, concurrency=1, strategy="random")
"""
expect.set_options(timeout=60_000)  # a busy machine takes seconds to draw a chart


@contextlib.contextmanager
def browsing(runs_dir):
    """The real command."""
    command = [sys.executable, "-m", "metasearch", "browse", "--port", "0", "--runs-dir", runs_dir, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield json.loads(b"".join(iter(process.stdout.readline, b"}\n")) + b"}")["url"].rstrip("/")
        finally:
            process.terminate()
            assert (process.wait(), b"Traceback" in process.stderr.read()) == (0, False)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, shared_sandbox):
    folder = tmp_path_factory.mktemp("a project")
    server = Loopback(None)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("METASEARCH_DB", raising=False)
        patch.setenv("no_proxy", "127.0.0.1")
        use_stand_ins(patch, shared_sandbox)
        runs = prepare(server)
    server.stop()
    return folder, runs


@pytest.fixture(scope="module")
def site(prepared):
    """The archive whose every text tries to be markup."""
    folder, runs = prepared
    with browsing(folder / "marked") as url:
        run = f"{url}/runs/{runs.marked.run}"
        yield SimpleNamespace(url=url, run=run, result=runs.marked, held=runs.held, runs_dir=folder / "marked")


@pytest.fixture(scope="module")
def shop(prepared):
    """The archive with a run of every kind."""
    folder, runs = prepared
    with serving(folder / "runs", "") as url:
        yield SimpleNamespace(url=url, runs_dir=folder / "runs", **vars(runs))


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        assert not os.environ.get("CI"), "Chromium is not installed"
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since each new one starts a process and compiles Plotly again."""
    tab = browser.new_page()
    tab.set_default_timeout(60_000)
    tab.add_init_script(QUICK_POLLS)
    tab.faults = faults = []
    tab.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on(
        "request", lambda sent: sent.url.startswith(("http://127.0.0.1", "file:", "data:")) or faults.append(sent.url)
    )
    return tab


@pytest.fixture
def page_with_charts(tab):
    """It fails its test on any console error, and on any request that leaves this machine."""
    tab.set_viewport_size({"width": 1280, "height": 900})
    tab.faults.clear()
    yield tab
    tab.goto("about:blank")
    assert tab.faults == []


@pytest.fixture
def page(page_with_charts):
    """Charts are slow to draw, so this one is told that Plotly is on its way."""
    script = "addEventListener('readystatechange', () => (document.head.id = 'plotly'), true)"
    session = page_with_charts.context.new_cdp_session(page_with_charts)
    session.send("Page.enable")
    session.send("Page.addScriptToEvaluateOnNewDocument", {"source": script})
    yield page_with_charts
    session.detach()


@pytest.fixture
def serve(page_with_charts):
    """Starts a server, and gives its address. The page leaves before the server stops."""
    with contextlib.ExitStack() as stack:
        yield lambda *place: stack.enter_context(serving(*place))
        page_with_charts.goto("about:blank")


def is_sound(page):
    wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return not wide and page.title() != "owned" and page.locator("#planted, main img").count() == 0


def run_page(site, result):
    return f"{site.url}/runs/{result.run}"


def design_page(site, result, design):
    return f"{run_page(site, result)}/designs/{design.id}"


def small_search(server, rows=12, **flags):
    return metasearch.search(letters.rows(rows), **models(server) | {"strategy": "random", "max_designs": 1} | flags)


def run_copied(page, cli):
    """Press Copy, and run what it selected."""
    page.get_by_role("button", name="Copy").click()
    return cli(*shlex.split(page.evaluate("getSelection().toString()"))[1:])


@pytest.mark.parametrize("width", [1280, 375])
def test_a_reader_can_reach_every_view_and_all_text_stays_text(page_with_charts, site, width):
    page = page_with_charts
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(site.url)
    expect(page.locator("tbody tr")).to_have_count(2)
    assert is_sound(page)

    page.locator("tr", has_text=site.result.run).get_by_role("link").click()
    expect(page.locator(".advice")).to_have_text(wording.advice(site.result.model_dump()))
    expect(page.locator(".chart .main-svg .cartesianlayer")).to_have_count(5)
    expect(page.locator("#chart-tree .point")).to_have_count(4)
    modules = page.locator("#chart-effects .ytick").all_text_contents()
    assert any(name.startswith("new code: ") for name in modules)
    assert not any(re.search(r"new-[0-9a-f]{4}|guidance:? [0-9a-f]{4}", name) for name in modules)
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
    found = page.locator("td.lead .id").all_inner_texts()
    assert site.result.winner.id[:8] in found and site.result.baseline.id[:8] not in found
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/designs/{found[0]}*")

    page.goto(f"{site.run}/designs/{site.result.baseline.id}?split=test")
    page.get_by_role("link", name="Score").click()
    scores = page.locator("#episodes .score").all_inner_texts()
    assert (len(scores), scores[0], scores[-1]) == (15, "right", "wrong")
    page.get_by_label("outcome").select_option("right")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#episodes .score")).to_have_count(round(15 * site.result.baseline.test_score))

    page.goto(f"{site.url}/?q=%25")
    expect(page.locator(".empty")).to_contain_text("No run matches")


def test_a_point_says_what_it_is_and_opens_its_design_and_charts_follow_the_theme(page_with_charts, site):
    page = page_with_charts
    page.emulate_media(color_scheme="dark")
    page.goto(site.run)
    paper = page.locator("#chart-tree .main-svg").first
    expect(paper).to_have_css("background-color", "rgb(25, 29, 36)")
    page.get_by_role("button", name="Light or dark").click()
    page.reload()
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")

    point = page.locator("#chart-tree .point").first
    point.hover(force=True)
    label = page.locator("#chart-tree .hovertext")
    expect(label).to_contain_text(re.compile(r"Validation: .*\d.*Cost: \$\d.* per 1,000 inputs.*Click to open"))
    expect(page.locator("#chart-tree .nsewdrag")).to_have_css("cursor", "pointer")
    point.click(force=True, delay=100)
    page.wait_for_url(f"**/designs/{site.result.baseline.id}")
    page.evaluate("localStorage.clear()")
    page.emulate_media(color_scheme="light")


def test_a_run_opens_with_what_to_do_then_the_evidence_then_the_change(page, shop):
    page.goto(run_page(shop, shop.prompt))

    sections = page.eval_on_selector_all("main > section", "all => all.map(each => each.id)")
    assert sections[:3] == ["advice", "evidence", "change"]
    expect(page.locator("#advice .shell")).to_contain_text(f"export {shop.prompt.run} -o change.patch")
    expect(page.locator("#evidence tbody tr")).to_contain_text([f"120 of {TEST_ROWS} right", f"5 of {TEST_ROWS} right"])
    expect(page.locator("#change .prompt-change .gi")).to_have_text([f"+ {priced_models.HINT}"])
    expect(page.locator("#change .tally")).to_contain_text(
        f"{TEST_ROWS} test rows that both answered, it fixed 120 and broke 5"
    )
    page.locator("#change .changed", has_text="Broken").get_by_role("link").last.click()
    expect(page.locator("h1 .score")).to_have_text("wrong")


def test_a_design_is_shown_with_its_name_its_rows_in_counts_and_the_reason_that_it_led(page, shop):
    page.goto(f"{shop.url}/designs?q=carry+tens")

    winner = page.locator("tbody tr")
    expect(winner.locator("td.lead a")).to_contain_text("Carry the tens")
    expect(winner.locator(".validation")).to_contain_text(re.compile(r"\d of \d+ .*right \(est"))
    expect(winner.locator(".fate")).to_contain_text(re.compile(r"fixed \d+ and broke 1"))


def test_a_run_shows_its_ceiling_and_has_no_payback_without_a_clear_gain(page, serve, shop):
    """The stored run is edited, which is quicker than another search."""
    shutil.copytree(shop.runs_dir, "runs")
    with Store() as archive:
        run = archive.find(shop.prompt.run)[0]
        costly = Trial(**archive.trials(run.id)[1].model_dump() | {"step": 2, "status": "over", "cost": 0.003})
        unclear = {"verdict": "unclear", "test_rows": 4, "gain": {"mean": 0.1, "low": -0.2, "high": 0.4}}
        run.result = run.result | unclear
        run.settings = run.settings | {"ceilings": {"usd": 2, "seconds": None}}
        archive.save(run, costly)

    page.goto(f"{serve('runs')}/runs/{run.id}")

    expect(page.locator("#search")).to_contain_text(re.compile(r"Ceiling on cost\s*\$2.00 per 1,000 inputs"))
    expect(page.locator("#top")).to_contain_text("Over a ceiling: it costs $3.00 per 1,000 inputs")
    expect(page.locator("#evidence .headline")).to_contain_text(re.compile("No clear gain.* 4 test rows"))
    expect(page.locator("#evidence")).not_to_contain_text(re.compile("Payback|Cost:"))
    expect(page.locator("#change .tally")).to_contain_text("Of the 4 test rows")


def test_every_kind_of_run_shows_its_own_parts_and_fits_a_phone(database, page, serve, shop):
    db = database()
    if db:
        metasearch.Archive(shop.runs_dir).copy_to(db)
    page.set_viewport_size(PHONE)

    url = serve(shop.runs_dir, db)

    def visit(path):
        assert page.goto(url + path).status == 200
        scrolls = "all => all.filter(box => box.scrollWidth > box.clientWidth).map(box => box.textContent)"
        assert is_sound(page) and page.eval_on_selector_all(".scroll:has(table), .verdict, h1", scrolls) == []

    visit(f"/runs/{shop.program.run}")
    expect(page.locator("#evidence .caveat code")).to_have_text("resume")
    expect(page.locator("#steps summary")).to_contain_text(["You triage support tickets", "Name the queue"])
    visit(f"/runs/{shop.program.run}/designs/{shop.program.winner.id}")
    expect(page.locator("#steps .step")).to_have_count(2)
    expect(page.locator(".node a")).to_have_text(["step1", "step2"])

    visit(f"/runs/{shop.cost.run}")
    expect(page.locator("#search")).to_contain_text("openai/flash")
    lines = [
        re.compile(f"{model}.*{right} of 30 right", re.S) for model, right in (("nano", 12), ("flash", 30), ("pro", 30))
    ]
    expect(page.locator("#models tbody tr")).to_have_text(lines)
    expect(page.locator("#evidence")).to_contain_text("Payback: it saves")
    expect(page.locator("#evidence .headline")).to_contain_text("-11.4 to +9.0 points")
    expect(page.locator("#models tbody tr").nth(1)).to_contain_text("0 (-11 to +9)")
    page.get_by_role("link", name="nano", exact=True).click()
    expect(page.locator(".facts")).to_contain_text("12 of 30 right")

    visit(f"/runs/{shop.judged.run}")
    expect(page.locator("#evidence")).to_contain_text("The judge agrees with people on 20 of 20 marked replies")
    visit(f"/runs/{shop.judged.run}/designs/{shop.judged.winner.id}/test/0")
    expect(page.locator("h2:text('The judge says') + pre")).to_contain_text("Not met: It is polite.")

    visit(f"/runs/{shop.prompt.run}")
    visit(f"/runs/{shop.prompt.run}/compare")
    visit("/comparisons")
    expect(page.locator("tbody tr")).to_have_count(1)
    visit("/?q=ЗАЯВКИ&sort=-spend")
    expect(page.locator("td.lead")).to_contain_text([LONG_NAME])
    visit("/designs?q=strasse&sort=cost")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_comparison_is_listed_and_ranked_and_names_its_winner(page, shop):
    page.goto(shop.url)
    page.get_by_role("link", name="Comparisons").click()
    expect(page.locator("tbody tr")).to_contain_text("speller.py ranks first")
    page.locator("tbody a").click()

    expect(page.locator(".headline")).to_contain_text("speller.py ranks first, with 100%")
    expect(page.locator("#ranks td.lead")).to_have_text(["1. speller.py", "2. random"])
    page.locator("#searches").get_by_role("link", name="speller.py", exact=True).click()
    expect(page.get_by_role("link", name="a comparison of strategies")).to_be_visible()
    assert "speller.py ranks first" in (shop.runs_dir / Path(shop.comparison.plot).name).read_text()


def test_any_two_designs_can_be_compared(page, shop):
    nano, flash, _ = (model.id for model in shop.cost.models)
    page.goto(f"{run_page(shop, shop.cost)}/designs/{nano}")  # it never raced
    page.get_by_role("link", name="Compare it with any other").click()
    page.get_by_label("From").select_option(flash)
    page.get_by_role("button", name="Compare").click()

    page.wait_for_url(f"**?first={flash}&second={nano}")
    expect(page.locator("main")).to_contain_text("On 30 test rows: -60 points")
    expect(page.locator("#broken td.tight", has_text="test")).to_have_count(18)
    expect(page.locator("#fixed")).to_have_count(0)


def test_a_baseline_that_leads_is_compared_with_another_design(page, shop):
    run = shop.comparison.strategies[0].runs[0]
    for address in ("compare", f"compare?first={run.winner}", f"designs/{run.winner}"):
        page.goto(f"{shop.url}/runs/{run.run}/{address}")
        if address.startswith("designs"):
            page.get_by_role("link", name="Compare it with any other").click()

        chosen = {page.get_by_label(side, exact=True).input_value() for side in ("From", "To")}
        assert len(chosen) == 2 and run.winner in chosen


def test_every_changed_row_can_be_reached(page, shop):
    changed = metasearch.Archive(shop.runs_dir).diff(shop.prompt.baseline.id, shop.prompt.winner.id, shop.prompt.run)
    page.goto(f"{run_page(shop, shop.prompt)}/compare")
    reached = page.locator("#fixed td.tight").all_inner_texts()
    for number in (2, 3):
        page.keyboard.press("]")
        page.wait_for_url(f"**fixed={number}#fixed")
        reached += page.locator("#fixed td.tight").all_inner_texts()

    assert len(reached) > 100 and reached == [f"{row.split} {row.position}" for row in changed.fixed]
    expect(page.locator("#broken tbody tr")).to_have_count(len(changed.broken))


def test_going_through_wrong_rows_keeps_the_filter(page, shop):
    page.goto(f"{design_page(shop, shop.prompt, shop.prompt.winner)}?outcome=wrong&split=test&sort=-position")
    listed = page.locator("#episodes td.tight").all_inner_texts()
    page.locator("#episodes tbody a").first.click()
    for place, row in enumerate(listed, 1):
        page.wait_for_url(f"**/{row.replace(' ', '/')}?*")
        expect(page.locator(".pager")).to_contain_text(f"{place} of 5 episodes")
        page.keyboard.press("]")

    page.keyboard.press("u")
    expect(page.locator("#episodes td.tight")).to_have_text(listed)


def test_j_and_k_pass_over_children_that_are_folded_away(page, shop):
    page.goto(design_page(shop, shop.prompt, shop.prompt.baseline))
    for key in "jjjk":
        page.keyboard.press(key)
    expect(page.locator("#episodes tbody a").nth(1)).to_be_focused()

    page.locator("#children summary").click()
    page.keyboard.press("j")
    expect(page.locator("#children tbody a")).to_be_focused()


def test_short_ids_work_in_addresses(page, shop):
    run = shop.prompt.run.removeprefix("run-")[:5]
    winner = shop.prompt.winner.id
    design = f"/runs/{run}/designs/{winner[:5]}"
    compared = f"/runs/run-{run}/compare?first={winner[:5]}&second={shop.prompt.baseline.id[:5]}"
    for path in (f"/runs/{run}", design, f"{design}/test/0", f"/designs/{winner[:5]}", f"/designs?run={run}", compared):
        status, body = ask(shop, path)
        assert status == 200 and f"/runs/{shop.prompt.run}/designs/{winner}" in body
    status, body = ask(shop, "/runs/run-")
    assert status == 404 and "Give more of the id" in body

    page.goto(shop.url + design)
    expect(page.locator(".facts")).to_contain_text(winner)
    page.keyboard.press("u")
    page.wait_for_url(f"**/runs/{shop.prompt.run}")


def test_a_copied_command_works_from_another_folder(page, serve, shop, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(shop.runs_dir.parent)
    url = serve("runs")
    page.goto(f"{url}/runs/{shop.cost.run}/designs/{shop.cost.winner.id}")
    page.get_by_role("button", name="Copy").click()
    command = page.evaluate("getSelection().toString()")
    monkeypatch.chdir(tmp_path)

    cli(*shlex.split(command)[1:])

    assert "flash" in Path("agent.py").read_text()


def test_a_search_finds_the_names_of_designs_first_and_then_those_of_runs(page, serve, shop, monkeypatch):
    names = {shop.cost.baseline.id: "asks once", shop.cost.winner.id: "Добавляет WORKER"}
    monkeypatch.setattr(ShownDesigns, "name", lambda _, trial: names.get(trial.design_id, "another"))
    url = serve(shop.runs_dir)
    page.goto(f"{url}/designs?q=добавляет")
    expect(page.locator("td.lead a")).to_have_text(["Добавляет WORKER"])
    page.goto(f"{url}/designs?q=worker")  # the program's code has the word too
    expect(page.locator("td.text a")).to_have_text(["train.csv", *["worker letters.csv"] * 4, "tickets.csv"])


def test_designs_are_filtered_by_run_and_imported_ones_are_marked(page, shop):
    page.goto(f"{shop.url}/designs")
    expect(page.locator("tbody .badge.imported")).to_have_count(shop.marked.designs)
    page.get_by_label("run", exact=True).select_option(shop.cost.run)
    page.get_by_role("button", name="Apply").click()

    expect(page.locator("td.text .id")).to_have_text([shop.cost.run] * shop.cost.designs)
    expect(page.locator("tbody .badge.imported")).to_have_count(0)


@pytest.mark.parametrize("sort", ["cost", "-cost"])
def test_dollars_and_tokens_are_sorted_apart(page, shop, sort):
    page.goto(f"{shop.url}/designs?sort={sort}")

    *priced, free = page.locator("td.cost").all_inner_texts()
    dollars = [float(re.match(r"\$([\d.]+)", cell)[1]) for cell in priced]
    assert "tokens" in free and dollars == sorted(dollars, reverse=sort == "-cost")


def test_long_text_is_cut_by_characters_and_hebrew_runs_from_the_right(page, shop):
    page.goto(design_page(shop, shop.prompt, shop.prompt.winner))

    expect(page.locator("#episodes td.wide", has_text="Q:").first).to_have_text(f"Q: {UNSPACED[:156]}…")
    hebrew = page.locator("#episodes tbody tr", has_text=HEBREW).first
    expect(hebrew.locator("td.wide")).to_have_css("direction", "rtl")
    hebrew.get_by_role("link").click()
    gap = """box => {
        const letter = new Range();
        letter.setStart(box.firstChild, 0);
        letter.setEnd(box.firstChild, 1);
        return box.getBoundingClientRect().right - letter.getBoundingClientRect().right;
    }"""
    assert page.locator("h2:text('Input') + pre").evaluate(gap) < 20


def test_pages_follow_the_archive_after_copy_is_pressed(page, serve, server, cli):
    server.script = lambda request: Failure(503, "Down.") if len(server.requests) > 2 else letters.worker(request)
    data = letters.write_csv("letters.csv", letters.rows(16))
    url = serve("runs")
    page.goto(url)
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("getSelection().toString()").startswith("metasearch search orders")
    assert not Path("runs").exists()
    flags = "--model", "openai/worker", "--api-base", server.url, "--price", "1,2", "--strategy", "random"
    cli("search", data, *flags, "--max-designs", 1, status=3)
    page.locator("tr", has_text="paused").get_by_role("link").click()

    server.script = letters.worker
    run_copied(page, cli)

    expect(page.locator("h1 .badge")).to_have_text("finished")


def test_a_refresh_keeps_what_is_being_typed_and_the_focus(page, serve, server):
    first = small_search(server)
    url = serve("runs")
    page.goto(url)
    page.get_by_label("status").select_option("open")
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.type("rws")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    small_search(server)
    expect(page.locator("tbody tr .badge.finished")).to_have_count(2)
    page.keyboard.type("o")
    expect(page.get_by_role("searchbox")).to_have_value("rows")

    for key in ("Escape", "j", "j"):
        page.keyboard.press(key)
    small_search(server)
    expect(page.locator("tbody tr .badge.finished")).to_have_count(3)
    expect(page.locator("tr", has_text=first.run).get_by_role("link")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("rows")
    expect(page.get_by_label("status")).to_have_value("open")


def test_a_run_that_is_taken_up_again_loses_its_verdict_and_its_spend_moves(page_with_charts, serve, server):
    page = page_with_charts
    result = small_search(
        server, rows=48, strategy="mcts", meta_model="openai/writer", warmup=0, price=(100, 200), budget=50
    )
    is_asked = threading.Event()
    go_on = threading.Event()

    def writer(_):
        is_asked.set()
        go_on.wait(120)
        return letters.SPELLING_REPLY

    server.script = letters.world(writer)
    resuming = threading.Thread(target=metasearch.resume, kwargs={"max_designs": 2, "progress": False})
    url = serve("runs")
    page.goto(f"{url}/runs/{result.run}")
    expect(page.locator(".verdict.unclear .advice")).to_be_visible()
    page.locator("#instructions summary").click()
    resuming.start()
    try:
        expect(page.locator(".headline")).to_contain_text("Searching")
        expect(page.locator(".advice, #evidence, .badge.winner, .badge.recommended")).to_have_count(0)
        assert (
            is_asked.wait(60) and 100 * server.bill > result.spent_usd
        )  # on training rows, and no race has ended since
        expect(page.locator(".spend")).to_have_text(wording.dollars(round(100 * server.bill, 10)))
        expect(page.locator("#search")).to_contain_text("not yet billed")
    finally:
        go_on.set()
        resuming.join()

    expect(page.locator(".verdict.better .advice")).to_be_visible()
    expect(page.locator("#chart-tree .point")).to_have_count(2)
    expect(page.locator("#instructions pre")).to_be_visible()


def test_a_run_whose_process_is_killed_has_stopped_and_counts_the_call_that_was_lost(database, page, serve, server):
    spent = small_search(server).spent_usd
    page.goto(serve("runs"))
    with subprocess.Popen([sys.executable, "-c", STALLED_OWNER], stdin=subprocess.PIPE) as owner:
        try:
            expect(page.locator("tbody tr")).to_contain_text(re.compile("running.*not yet billed", re.S))
            expect(page.locator(".spend")).to_have_text(wording.dollars(spent))
        finally:
            owner.kill()

    expect(page.locator("tbody tr")).to_contain_text(re.compile("stopped.*bill never came", re.S))
    expect(page.locator(".spend")).to_have_text(wording.dollars(spent + 3))
    page.locator("tbody a").click()
    expect(page.locator("#advice")).to_contain_text(re.compile("Stopped.*metasearch resume", re.S))
    expect(page.locator("#advice .shell")).not_to_contain_text("--db")  # METASEARCH_DB may hold a password
    with pytest.raises(metasearch.InputError, match="has no result yet"):
        metasearch.Archive().result()


@pytest.mark.extended
def test_spend_moves_with_each_call_of_a_real_search_until_it_is_killed(database, page, serve):
    """Its first race never ends, so the run's own row is never stored with any spend."""
    command = [sys.executable, "-c", STALLED_SEARCH]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
    with subprocess.Popen(command, **options) as search:
        try:
            page.goto(serve("runs"))
            for call in range(2):
                billed = 1000 * float(search.stdout.readline())
                expect(page.locator(".spend")).to_have_text(wording.dollars(round(billed, 10)))
                expect(page.locator("tbody tr")).to_contain_text(re.compile("running.*not yet billed", re.S))
                if not call:
                    search.stdin.write(b"\n")
                    search.stdin.flush()
        finally:
            search.kill()

        expect(page.locator("tbody tr")).to_contain_text(re.compile("stopped.*bill never came", re.S))
        with Store() as archive:
            charges = archive.charges(archive.searches()[0].id)
        assert [charge.estimated for charge in charges].count(True) == 1
        expect(page.locator(".spend")).to_have_text(wording.dollars(round(sum(each.usd for each in charges), 10)))


def test_runs_that_were_deleted_leave_the_pages(page, serve, server):
    deleted = small_search(server)
    url = serve("runs")
    page.goto(f"{url}/runs/{deleted.run}/designs/{deleted.winner.id}")
    shutil.rmtree("runs")
    with Store() as new_archive:  # its log is in use while the server closes the old file, which has the same path
        held = small_search(server, hold=True)
        expect(page.locator(".empty")).to_contain_text("has no run")
        metasearch.finish(progress=False)
        assert new_archive.searches()[0].status == "finished"

    page.goto(url)
    expect(page.locator("td.lead .id")).to_have_text([held.run])
    shutil.rmtree("runs")
    expect(page.locator(".empty")).to_contain_text("There are no runs")
    assert not Path("runs").exists()
    page.goto("about:blank")
    page.faults[:] = [fault for fault in page.faults if "status of 404" not in fault]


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
