"""TravelPlanner's eight rules of common sense, and the hard constraints that a query states."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from .queries import Trip

_MEALS = ("breakfast", "lunch", "dinner")
_ROOMS = {
    "entire room": {"Entire home/apt"},
    "private room": {"Private room"},
    "shared room": {"Shared room"},
    "not shared room": {"Entire home/apt", "Private room"},
}
_SEATS = {"flight": 1, "self-driving": 5, "taxi": 4}


@dataclass(frozen=True)
class Place:
    name: str
    city: str
    facts: dict[str, Any] | None  # None if it does not exist


@dataclass(frozen=True)
class Day:
    route: tuple[str, str]
    leg: tuple[str, str] | None  # of its transportation
    mode: str
    fare: float | None
    meals: list[Place]
    sights: list[Place]
    beds: list[Place]  # one at most


def faults(trip: Trip, plan: list[dict[str, Any]]) -> dict[str, str]:
    """What is wrong, by constraint; empty where nothing is. A plan with no days breaks them all."""
    days = [_day(trip, day) for day in plan[: trip.days] if day.get("current_city")]
    common = _common_sense(trip, days)
    # As in the publisher's evaluator, a plan that is incomplete or invented gets no credit for the rest.
    void = "" if not (common["complete"] or common["within sandbox"]) else "It is not checked against the query."
    found = common | {name: void or fault for name, fault in _hard(trip, days).items()}
    return found if days else dict.fromkeys(found, "The plan has no days.")


def _common_sense(trip: Trip, days: list[Day]) -> dict[str, str]:
    meals = [(place.name, place.city) for day in days for place in day.meals]
    sights = [(place.name, place.city) for day in days for place in day.sights]
    places = [(place, day) for day in days for place in (*day.meals, *day.sights, *day.beds)]
    stays = [(beds[0], len(list(nights))) for beds, nights in groupby(day.beds for day in days) if beds]
    unknown = [place.name for place, _ in places if not place.facts]
    unknown += [day.mode for day in days if day.mode and day.fare is None]
    astray = [
        place.name for place, day in places if place.city not in (day.route[1:] if place in day.beds else day.route)
    ]
    astray += [day.mode for day in days if day.leg not in (None, day.route)]
    short = [bed.name for bed, nights in stays if bed.facts and nights < bed.facts["minimum nights"]]
    return {
        "route": "" if _is_one_loop(trip, days) else "The route must be one loop through the listed cities.",
        "restaurants": "A restaurant is repeated." if len(set(meals)) < len(meals) else "",
        "attractions": "An attraction is repeated." if len(set(sights)) < len(sights) else "",
        "minimum nights": f"{short[0]} needs a longer stay." if short else "",
        "transportation": _transportation_fault(days),
        "current city": f"{astray[0]} is not where that day is spent." if astray else "",
        "within sandbox": f"{unknown[0]} is not in the search results." if unknown else "",
        "complete": _gap(trip, days),
    }


def _is_one_loop(trip: Trip, days: list[Day]) -> bool:
    routes = [("", trip.origin), *(day.route for day in days)]
    is_joined = all(earlier[1] == later[0] for earlier, later in pairwise(routes))
    stops = [city for city, _ in groupby(destination for _, destination in routes)]
    returns_home = len(stops) > 2 and stops[-1] == trip.origin
    visits_each_once = len(set(stops[1:])) == len(stops[1:])
    return is_joined and returns_home and visits_each_once and set(stops[1:-1]) <= set(trip.cities)


def _transportation_fault(days: list[Day]) -> str:
    modes = {day.mode for day in days} - {""}
    if not (days and days[0].mode) or ("self-driving" in modes and len(modes) > 1):
        return "Day 1 needs transportation, and self-driving excludes all other."
    return ""


def _gap(trip: Trip, days: list[Day]) -> str:
    if len(days) != trip.days or len({city for day in days for city in day.route} - {trip.origin}) != len(trip.cities):
        return f"The plan needs {trip.days} days in {len(trip.cities)} cities."
    for number, day in enumerate(days, 1):
        travels = day.route[0] != day.route[1]
        if not (day.mode if travels else day.sights and len(day.meals) == len(_MEALS)):
            return f"Day {number} lacks its transportation, a meal or an attraction."
        if number < len(days) and not day.beds:
            return f"Day {number} lacks accommodation."
    return ""


def _hard(trip: Trip, days: list[Day]) -> dict[str, str]:
    meals = [place.facts for day in days for place in day.meals if place.facts]
    beds = [place.facts for day in days for place in day.beds if place.facts]
    cost = sum(day.fare * math.ceil(trip.people / _SEATS[day.mode]) for day in days if day.fare)
    cost += sum(meal["Average Cost"] for meal in meals) * trip.people
    cost += sum(bed["price"] * math.ceil(trip.people / bed["maximum occupancy"]) for bed in beds)
    is_met: dict[str, Callable[[Any], bool]] = {
        "house rule": lambda rule: not any(f"No {rule}" in str(bed["house_rules"]) for bed in beds),
        "cuisine": lambda kinds: all(any(kind in meal["Cuisines"] for meal in meals) for kind in kinds),
        "room type": lambda kind: all(bed["room type"] in _ROOMS[kind] for bed in beds),
        "transportation": lambda ban: all(f"no {day.mode}" != ban for day in days),
    }
    found = {}
    for name, wish in trip.wishes.items():
        if wish:
            found[f"wish: {name}"] = "" if is_met[name](wish) else f"The wish for {wish} is not met."
    found["budget"] = f"It costs ${cost:,.0f}, over the budget." if cost > trip.budget else ""
    return found


def _day(trip: Trip, day: dict[str, Any]) -> Day:
    def places(key: str, topic: str, column: str) -> list[Place]:
        text = str(day.get(key) or "")
        listed = (each.strip() for each in (text.split(";") if key == "attraction" else [text]))
        return [_place(trip, each, topic, column) for each in listed if each not in ("", "-")]

    here = str(day["current_city"])
    going = str(day.get("transportation") or "")
    route = _from_to(here) or (_city(here), _city(here))
    mode = next((mode for mode in ("taxi", "self-driving", "flight") if mode in going.lower()), going.strip(" -"))
    leg = (_from_to(going) or route) if mode else None
    meals = [place for meal in _MEALS for place in places(meal, "Restaurants", "Name")]
    sights = places("attraction", "Attractions", "Name")
    beds = places("accommodation", "Accommodations", "NAME")
    return Day(route, leg, mode, _fare(trip, mode, leg, going) if leg else None, meals, sights, beds)


def _place(trip: Trip, text: str, topic: str, column: str) -> Place:
    name, _, city = (part.strip() for part in text.rpartition(","))
    known = trip.facts.get(f"{topic} in {_city(city)}")
    found = [each for each in known if name and name in str(each[column])] if isinstance(known, list) else []
    facts = min(found, key=lambda each: len(each[column]), default=None)
    return Place(facts[column] if facts else name or text, _city(city), facts)


def _fare(trip: Trip, mode: str, leg: tuple[str, str], text: str) -> float | None:
    topics = [
        facts
        for topic, facts in trip.facts.items()
        if f"{topic.lower()} ".startswith(f"{mode} from {leg[0]} to {leg[1]} ".lower())
    ]
    if mode == "flight":
        flights = [flight for facts in topics if isinstance(facts, list) for flight in facts]
        return next((float(flight["Price"]) for flight in flights if flight["Flight Number"] in text), None)
    return next((float(cost) for facts in topics for cost in re.findall(r"cost: (\d+)", str(facts))), None)


def _from_to(text: str) -> tuple[str, str] | None:
    found = re.search(r"from (.+?) to ([^,]+)", text[:500])
    return (_city(found[1]), _city(found[2])) if found else None


def _city(text: str) -> str:
    return text.partition("(")[0].strip()
