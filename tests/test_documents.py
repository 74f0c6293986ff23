"""--docs: a folder is read, searched, shown in traces, and taken by exports. The documents here are model-written."""

import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metasearch.design import Design, set_knob
from metasearch.evaluation.trace import lookups
from metasearch.runtime.document_files import read_documents
from metasearch.runtime.passages import Documents
from metasearch.space import load_space
from metasearch.store import Store
from tests import letters
from tests.exporting import exported
from tests.loopback import text_of

PARTS = [f"{colour}{thing}" for colour in ("re", "gr", "bl", "ye", "pi", "wh", "br", "or") for thing in "abcdefghijkl"]
SPACE = load_space("full", documents=True)


def pdf_of(text):
    content = f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET".encode() if text else b""
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        b"<</Length %d>>\nstream\n%s\nendstream" % (len(content), content),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    data, table = b"%PDF-1.4\n", b"xref\n0 6\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, each)
    return data + table + b"trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(data)


def folder_of(files, name="docs"):
    for path, content in files.items():
        Path(name, path).parent.mkdir(parents=True, exist_ok=True)
        Path(name, path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def reader(request):
    """It answers from the passages alone. Asked for a query, it names the maker that the passages give."""
    text = request["messages"][-1]["content"]
    part = re.findall(r"maker of the (\w+)", text)
    maker = part and re.search(rf"The {part[-1]} comes from (\w+)", text)
    if "search query" in text:
        return f"{maker[1]} town" if maker else ""
    town = maker and re.search(rf"{maker[1]} trades in (\w+)", text)
    return f"Answer: {town[1] if town else 'unknown'}"


@pytest.fixture
def task(server, worker):
    """Each answer is two documents away from its question."""
    server.script = reader
    folder_of({f"parts/{part}.md": f"The {part} comes from Firm{number}." for number, part in enumerate(PARTS)})
    folder_of({f"firms/{number}.txt": f"Firm{number} trades in Town{number}x." for number in range(len(PARTS))})
    rows = [(f"Where is the maker of the {part}?", f"Town{number}x") for number, part in enumerate(PARTS)]
    Path("questions.csv").write_text("question,answer\n" + "".join(f"{q},{a}\n" for q, a in rows))
    return ["questions.csv", *worker, "--docs", "docs"]


def test_each_format_is_read_as_its_text():
    page = """<html><head><title>Returns</title><style>p {color: red}</style></head><body><nav>Home</nav><!-- old -->
        <p>Send it <b>back</b>
        within 30&nbsp;days.</p><table><tr><td>EU</td><td>free</td></tr></table><script>track()</script></body>"""
    files = {"a.md": "# Café\n\nOpen.", "b/c.HTML": page, "d.pdf": pdf_of("Two years of warranty."), "e.png": b"\x89"}
    files |= {".git/f.txt": "hidden", "runs/archive.db": "", "runs/run-1/report.html": "the answers"}

    texts = read_documents(folder_of(files))

    assert texts.keys() == {"a.md", "b/c.HTML", "d.pdf"}
    assert texts["a.md"] == "# Café\n\nOpen." and texts["d.pdf"] == "Two years of warranty."
    assert texts["b/c.HTML"] == "Returns\nSend it back within 30 days.\n\nEU\tfree"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_text_is_the_same_however_it_was_saved(encoding, newline):
    text = "Café’s hours:\n\n9 to 5, €3."

    assert read_documents(folder_of({"a.txt": text.replace("\n", newline).encode(encoding)})) == {"a.txt": text}


@given(st.lists(st.sampled_from(["word ", "End. ", "\n", "\n\n", "x" * 300, "字" * 90, "。"]), min_size=1, max_size=80))
def test_passages_fit_their_size_and_lose_no_text(pieces):
    text = "Start. " + "".join(pieces)

    passages = Documents({"a.txt": text}).passages(250)

    assert max(map(len, passages)) <= 250
    assert "".join("".join(passages).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("refunding", "a.md"),
        ("error E1042", "c.md"),
        ("退货期限", "d.md"),
        ("the shipping policy", "shipping_policy.md"),
    ],
)
def test_a_lookup_finds_stems_codes_unspaced_words_and_names(query, source):
    texts = {
        "a.md": "The refunds take a week.",
        "b.md": "The error E1043 is a jam.",
        "c.md": "The error E1042: no ink.",
    }
    texts |= {"d.md": "我们的退货期限是三十天。", "shipping_policy.md": "It takes two days."}

    assert Documents(texts).lookup(query, 1)[0].source == source


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "There is no folder"),
        ({"a.docx": "x"}, "holds no text"),
        ({"a.txt": "Fine.", "b.pdf": "%PDF-1.4 cut off"}, "Cannot read other/b.pdf"),
        ({"a.txt": b"\0\1\2\0\0"}, "it is not text"),
        ({"a.txt": "x" * 20_000_001}, "over 20,000,000 characters"),
    ],
    ids=["missing", "empty", "damaged", "binary", "large"],
)
def test_a_folder_that_cannot_be_used_is_refused_before_any_call(cli, server, task, files, message):
    result = cli("search", *task[:-1], folder_of(files, "other"), status=2)

    assert message in " ".join(result.err.split()) and not server.requests


def test_inspect_says_which_files_give_no_text(cli, task):
    folder_of({"scan.pdf": pdf_of(""), "terms.docx": "x"})

    found = cli("inspect", "questions.csv", "--docs", "docs", "--json").json

    assert len(found["documents"]) == 2 * len(PARTS)
    assert re.search(r"scan\.pdf.*1 \.docx", " ".join(found["doubts"]))


def test_a_search_starts_from_plain_retrieval_and_finds_the_second_hop(cli, server, task):
    finished = cli("search", *task, "--max-designs", 6, "--json")
    result = finished.json

    assert "The rea comes from Firm0." in "".join(map(text_of, server.requests))
    assert result["baseline"]["description"] == "direct + plain retrieval"
    assert "two_hops retrieval" in result["winner"]["description"]
    assert (result["baseline"]["test_score"], result["winner"]["test_score"], result["outcome"]) == (0, 1, "better")
    assert "over plain retrieval" in " ".join(finished.err.split())
    with Store() as archive:
        episode = archive.episodes(result["run"], result["winner"]["id"])[0]
    first, second = lookups(episode.trace)
    assert first["sources"][0].startswith("parts/") and episode.target in second["reply"]


def test_a_shared_run_names_its_retrieval(cli, task):
    cli("search", *task, "--max-designs", 1)
    cli("archive", "export", "-o", "shared.json")

    cli("archive", "import", "shared.json", "--runs-dir", "other")

    assert "plain retrieval: one search" in cli("archive", "list", "--runs-dir", "other").out


def test_a_run_whose_documents_changed_does_not_go_on(cli, task):
    cli("search", *task, "--max-designs", 1, "--hold")
    folder_of({"new.txt": "Another fact."})

    assert "has changed" in " ".join(cli("finish", status=2).err.split())


def test_a_design_from_a_search_without_documents_is_given_plain_retrieval(cli, server, task):
    Path("agent.py").write_text(load_space().compose({"workflow": "chain_of_thought"}).source)

    cli("evaluate", "agent.py", *task, "--limit", 1)

    assert "Passages from the documents" in text_of(server.requests[0])


def test_a_lookup_with_no_documents_says_so(cli, server, worker):
    letters.write_csv("rows.csv", letters.rows(8))
    Path("agent.py").write_text("def workflow(ctx):\n    return ctx.lookup(ctx.task, 1)[0]\n")

    assert "this task has no documents" in " ".join(cli("evaluate", "agent.py", "rows.csv", *worker).out.split())


@pytest.mark.parametrize("module", SPACE.modules["retrieval"])
def test_an_export_sends_the_scored_requests_from_a_folder_that_has_moved(cli, server, task, module):
    cli("search", *task, "--max-designs", 1, "--hold")
    design = SPACE.compose({"retrieval": module})
    agent = exported(design)
    server.requests.clear()
    cli("evaluate", "agent.py", *task, "--limit", 1, "--runs-dir", "fresh")
    scored = [request["messages"] for request in server.requests]
    question = re.search(r"Where is .*?\?", text_of(server.requests[0]))[0]
    server.requests.clear()
    shutil.move("docs", "moved")

    agent["run"](question, docs="moved")

    assert [request["messages"] for request in server.requests] == scored
    assert Path("agent.py").read_text().count("\n") < 520


def test_check_scores_an_export_on_other_documents(cli, task):
    cli("search", *task, "--max-designs", 1, "--hold")
    exported(SPACE.compose({"retrieval": "two_hops"}))
    folder_of({"a.md": "The wheel comes from Acme.", "b.md": "Acme trades in Lyon."}, "newer")
    Path("fresh.csv").write_text("question,answer\nWhere is the maker of the wheel?,Lyon\n")
    check = ("check", "agent.py", "fresh.csv", *task[3:7], "--fail-under", 1)

    cli(*check, status=1)
    cli(*check, "--docs", "newer", status=0)


def test_lookup_by_meaning_is_billed_and_its_export_finds_the_same_passages(cli, server, task, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    server.meaning = lambda text: [1, 0] if "Firm7 trades" in text or "Where" in text else [0, 1]
    embedder = ["--embedding-model", "openai/embedder", "--embedding-api-base", server.url, "--embedding-price", 0.5]
    design = Design(set_knob(SPACE.baseline.source, "retrieval.by", "meaning"))
    Path("start.py").write_text(design.source)

    result = cli("search", *task, *embedder, "--start", "start.py", "--max-designs", 2, "--json").json

    assert result["spent_usd"] == pytest.approx(server.bill)
    assert any("[1] firms/7.txt" in text_of(request) for request in server.to("worker"))
    exported(design)["run"]("Where?")
    assert "[1] firms/7.txt" in text_of(server.requests[-1])
    server.requests.clear()
    exported(design)["run"]("Where else?")
    assert [request["input"] for request in server.to("embedder")] == [["Where else?"]]


def test_with_no_embedding_model_no_knob_offers_meaning():
    assert "meaning" in SPACE.baseline.source
    assert "meaning" not in load_space(documents=True, embeds=False).baseline.source
    assert "retrieval" not in json.dumps(load_space().factors(load_space().baseline))


@pytest.mark.extended
@pytest.mark.end_to_end
def test_workers_get_the_documents_and_look_up_by_meaning_through_the_search(cli, server, task):
    server.meaning = lambda text: [1, 0] if "Firm7 trades" in text or "Where" in text else [0, 1]
    embedder = ["--embedding-model", "openai/embedder", "--embedding-api-base", server.url, "--embedding-price", 0.5]
    Path("agent.py").write_text(set_knob(SPACE.baseline.source, "retrieval.by", "meaning"))

    result = cli("evaluate", "agent.py", *task, *embedder, "--limit", 4, "--cluster", "local", "--json").json

    assert result["spent_usd"] == pytest.approx(server.bill)
    assert all("[1] firms/7.txt" in text_of(each) for each in server.to("worker"))
    assert len(server.to("worker")) == 4


def test_by_both_a_passage_that_each_ranking_likes_comes_first():
    documents = Documents(
        {"a.md": "refund refund", "b.md": "a refund is money back", "c.md": "money back", "d.md": "x"}
    )

    def sources(by):
        return [each.source for each in documents.lookup("refund", 1, by=by, meaning=lambda *_: [0, 8, 9, 1])]

    assert [sources(by) for by in ("words", "meaning", "both")] == [["a.md"], ["c.md"], ["b.md"]]
