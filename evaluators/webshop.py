"""WebShop: find and buy the product that a shopper describes, on the publisher's server.

Start that server, then name it: webshop:http://127.0.0.1:3000, which is the default. Its goals 0 to 99 are the test
split, 500 to 599 validate, and 1500 to 1599 train. Progress is its reward, and success a reward of 1. Yao et al. 2022.
"""

import re
import secrets
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

import requests
from bs4 import BeautifulSoup

from metasearch.errors import InputError
from metasearch.tasks.published import Published

PUBLISHED = Published(
    "github.com/princeton-nlp/WebShop",
    "MIT",
    needs="its server, running",
    unverified="against the real server: it was tested on a model-written one with the same routes and page structure.",
)
INSTRUCTIONS = (
    "Buy the product that fits best. The actions are search[words], and click[text] for anything in square brackets. "
    "Click a product's options before Buy Now."
)
METRIC = "progress"
MAX_STEPS = 15
GOALS = {"test": range(100), "validation": range(500, 600), "train": range(1500, 1600)}
SECONDS = 300  # its first request loads the products


def examples(part: str) -> Iterator[dict[str, Any]]:
    address = (part or "http://127.0.0.1:3000").rstrip("/")
    for split, numbers in GOALS.items():
        for number in numbers:
            try:
                heading = _page("GET", f"{address}/fixed_{number}").select("#instruction-text h4")[0]
            except (ConnectionError, IndexError) as error:
                raise InputError(f"WebShop is not at {address} ({error}). Start it, and pass webshop:URL.") from None
            goal = heading.get_text(" ", strip=True).removeprefix("Instruction:").strip()
            yield {"input": goal, "address": address, "goal": number, "split": split}


class Shop:
    def __init__(self, example: dict[str, Any]) -> None:
        # The server takes the goal from a session name that holds "fixed" and ends with its number.
        self._home = f"{example['address']}/fixed_{secrets.token_hex(6)}_{example['goal']}"

    def reset(self) -> str:
        return self._read(_page("GET", self._home))

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        parsed = re.fullmatch(r"(\w+) ?\[(.+)\]", action.lower())
        verb, words = parsed.groups() if parsed else ("", "")
        query = " ".join(re.findall(r"\w[\w.$-]*", words))[:200]  # it goes into a path
        link = self._links.get(words.strip()) if verb == "click" else None
        if verb == "search" and query:
            page = _page("POST", self._home, {"search_query": query})
        elif link:
            page = _page("GET", urljoin(self._home, link))
        else:
            return "That is not a search, nor a click on something in square brackets.", 0, False, False, {}
        if shown := page.select_one("#reward pre"):  # that page also holds the hidden goal
            reward = float(shown.get_text())
            return "Thank you for your order.", reward, True, False, {"success": reward == 1}
        clicked = f"You clicked {words}.\n" if verb == "click" else ""
        return clicked + self._read(page), 0, False, False, {}

    def _read(self, page: BeautifulSoup) -> str:
        """The page's text, with what can be clicked in square brackets."""
        self._links: dict[str, str] = {}
        for hidden in page.select("head, script, #instruction-text, [hidden], #form-buscar"):
            hidden.decompose()
        for element in page.select("a.product-link, form button, label[for]"):
            source = element.find_parent("form") if element.name == "button" else page.find(id=str(element.get("for")))
            link = element.get("href") or (source and (source.get("data-url") or source.get("action")))
            name = element.get_text(" ", strip=True)
            self._links.setdefault(name.lower(), str(link))
            element.string = f"[{name}]"
        return page.get_text("\n", strip=True)


def _page(method: str, url: str, form: dict[str, str] | None = None) -> BeautifulSoup:
    try:
        response = requests.request(method, url, data=form, timeout=SECONDS)
        if response.status_code != 404:  # its own links break on an option with a slash
            response.raise_for_status()
    except requests.RequestException as error:
        raise ConnectionError(f"{type(error).__name__} from the shop's server") from None
    return BeautifulSoup(response.text, "html.parser")


environment = Shop
