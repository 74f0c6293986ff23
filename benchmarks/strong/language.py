"""The words of the support desk: what any reader of English knows. No house rule is here."""

import re
from typing import NamedTuple

QUEUES = {
    "aftersales": "refund requests, and items that arrived damaged",
    "billing": "invoice questions, duplicate charges, and cancellations",
    "customs": "border paperwork and import duties",
    "fraud": "suspected abuse of the shop",
    "identity": "login problems, and changes of address",
    "legal": "formal notices and regulators",
    "logistics": "late deliveries",
    "partners": "contracts with other firms",
    "presales": "stock questions",
    "retention": "offers to people whom we might lose",
    "safety": "product recalls",
    "techdesk": "app crashes",
}


class Topic(NamedTuple):
    """What a customer wants."""

    words: str  # as a rule would put it
    cues: str  # a pattern that finds it in a ticket or in a rule
    usual_queue: str
    sentences: tuple[str, ...]


class Detail(NamedTuple):
    """A circumstance that a ticket mentions. It seldom matters."""

    words: str
    cues: str
    sentences: tuple[str, ...]


TOPICS = {
    "refund": Topic(
        "refund requests",
        r"refund\w*|money back|reimburs\w*",
        "aftersales",
        (
            "I would like a refund for the {}.",
            "The {} is not for me and I want my money back.",
            "Can you reimburse me for the {}?",
        ),
    ),
    "damage": Topic(
        "reports of damaged items",
        r"damage\w*|broken|cracked|dented",
        "aftersales",
        ("The {} arrived damaged.", "I opened the box and the {} was broken.", "My new {} is cracked down one side."),
    ),
    "invoice": Topic(
        "invoice questions",
        r"invoic\w*|receipts?",
        "billing",
        (
            "Could you send the invoice for the {}?",
            "The receipt for my {} shows the wrong name.",
            "I cannot find an invoice for the {}.",
        ),
    ),
    "charge": Topic(
        "duplicate charges",
        r"(?:duplicate|double)[ -](?:charg|payment|bill)\w*|(?:charged|billed) twice",
        "billing",
        (
            "I was charged twice for the {}.",
            "My statement shows a duplicate charge for the {}.",
            "There is a double payment for one {}.",
        ),
    ),
    "cancel": Topic(
        "cancellations",
        r"cancel\w*",
        "billing",
        (
            "Please cancel the care plan on my {}.",
            "How do I cancel the monthly cover for the {}?",
            "I am writing about cancelling the plan for my {}.",
        ),
    ),
    "late": Topic(
        "late deliveries",
        r"late|delay\w*|overdue|(?:not|n't|never) (?:yet )?arrived",
        "logistics",
        ("My {} is a week late.", "The {} has not arrived.", "Tracking says that the {} is delayed again."),
    ),
    "login": Topic(
        "login problems",
        r"log[ -]?ins?|logging in|sign[ -]?in|passwords?|locked out",
        "identity",
        (
            "I cannot log in to see the order for my {}.",
            "My password stopped working after I bought the {}.",
            "I am locked out and cannot register the {}.",
        ),
    ),
    "address": Topic(
        "changes of address",
        r"address(?:es)? (?:change|update)s?|(?:chang|updat|new)\w* (?:\w+ ){0,3}address(?:es)?",
        "identity",
        (
            "I need to change my address before the {} is sent.",
            "Please update the address for the {}.",
            "The {} should go to my new address.",
        ),
    ),
    "crash": Topic(
        "app crashes",
        r"crash\w*|freez\w*",
        "techdesk",
        (
            "The app crashes when I open the page for the {}.",
            "Your app freezes whenever I pair the {}.",
            "I get a crash each time I set up the {} in the app.",
        ),
    ),
    "stock": Topic(
        "stock questions",
        r"(?:re)?stock\w*|sold out|availability",
        "presales",
        (
            "When will the {} be back in stock?",
            "The larger {} is sold out and I want another.",
            "Will you restock the {} in green?",
        ),
    ),
}

DETAILS = {
    "abroad": Detail(
        "an order shipped abroad",
        r"abroad|overseas|international\w*|(?:another|other|foreign) countr\w+|outside the country",
        ("The order was shipped abroad.", "It is an overseas order.", "I had it sent to another country."),
    ),
    "gift": Detail(
        "a gift card",
        r"gift[ -]?cards?|vouchers?",
        ("I paid with a gift card.", "A voucher covered most of the price.", "I used the gift card from my birthday."),
    ),
    "business": Detail(
        "a business account",
        r"business\w*|corporate|company account",
        ("We have a business account with you.", "This is on our company account.", "I am a corporate buyer."),
    ),
    "battery": Detail(
        "a battery",
        r"batter(?:y|ies)|lithium|rechargeable",
        (
            "It is the model with a battery.",
            "Mine is the rechargeable one.",
            "It is the version with the lithium pack.",
        ),
    ),
    "loyal": Detail(
        "gold membership",
        r"gold|loyalty",
        ("I am a gold member.", "I have been in your loyalty club for years.", "My card is the gold tier."),
    ),
    "market": Detail(
        "a marketplace seller",
        r"marketplace|third[ -]party|outside seller",
        (
            "It was listed by a marketplace seller.",
            "The listing was from a third-party shop on your site.",
            "I found it in your marketplace.",
        ),
    ),
    "phone": Detail(
        "a new phone",
        r"(?:new|changed?|switched|replaced) (?:\w+ )?phones?",
        ("I have a new phone.", "I changed phones last week.", "I recently replaced my phone."),
    ),
    "estate": Detail(
        "a relative who has died",
        r"died|deceased|passed away|bereave\w*|executor of|death",
        (
            "The buyer was my father, who has died.",
            "My aunt placed the order and has since passed away.",
            "I am acting for a deceased relative.",
        ),
    ),
    "instalments": Detail(
        "payment in instalments",
        r"instal?lments?|financing|pay[ -]later",
        ("I am paying in instalments.", "I took your financing offer.", "I chose the pay-later option."),
    ),
    "preorder": Detail(
        "a pre-order",
        r"pre-?order\w*|before (?:its |the )?launch",
        ("It was a pre-order.", "I preordered it in the spring.", "I ordered before the launch."),
    ),
    "student": Detail(
        "a student discount",
        r"students?|campus",
        ("I used a student discount.", "I ordered through the campus offer.", "I get the student price."),
    ),
    "pickup": Detail(
        "a pickup point",
        r"pick-?up|lockers?|collection point",
        ("I chose a pickup point.", "I normally use the locker at the station.", "My orders go to a collection point."),
    ),
}

QUEUE = re.compile(rf"\b(?:{'|'.join(QUEUES)})\b", re.I)
TICKET = re.compile(r"Ticket (\d{6}):")
_TOPIC = re.compile("|".join(rf"\b(?P<{name}>{topic.cues})\b" for name, topic in TOPICS.items()), re.I)
_DETAIL = re.compile("|".join(rf"\b(?P<{name}>{detail.cues})\b" for name, detail in DETAILS.items()), re.I)


def topics_in(text: str) -> list[str]:
    return [str(match.lastgroup) for match in _TOPIC.finditer(text)]


def details_in(text: str) -> list[str]:
    return [str(match.lastgroup) for match in _DETAIL.finditer(text)]


def queues_in(text: str) -> list[str]:
    return [name.lower() for name in QUEUE.findall(text)]
