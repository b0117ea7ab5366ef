"""Numbers, times and owners, as people read and type them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

import click

import casstore

_HOUR, _DAY = 3600, 86_400
_UNITS = {
    "year yr y": 365 * _DAY,
    "month mo": 30 * _DAY,
    "week wk w": 7 * _DAY,
    "day d": _DAY,
    "hour hr h": _HOUR,
    "minute min m": 60,
    "second sec s": 1,
}
_SECONDS = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}
_TERM = re.compile(r"(\d{1,12}(?:\.\d{1,12})?) ?([a-z]+)(?:,? and |,? |(?=\d)|$)")

_DAYS_BACK = {"today": 0, "yesterday": 1}
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%Y-%m")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M%p", " %I %p", " %I%p")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: float) -> str:
    for unit in "B", "KiB", "MiB", "GiB", "TiB":
        if number < 1024 or unit == "TiB":
            break
        number /= 1024
    return f"{number:,.{0 if unit == 'B' else 1}f} {unit}"


def minute(time: datetime) -> str:
    """In local time, for a column."""
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def instant(time: datetime) -> str:
    """With its zone, for what may be quoted as evidence."""
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S %z}"


def by_rule(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {rule}" for rule, number in sorted(counts.items()))


def redactions(counts: Mapping[str, int]) -> str:
    return f"redacted {count(sum(counts.values()), 'secret')}: {by_rule(counts)}"


def owner(workspace: str, session: str, subject: str) -> str:
    """Any of the three may be empty."""
    parts = ("session", session), ("of subject", subject), ("in workspace", workspace)
    return " ".join(f"{label} {name!r}" for label, name in parts if name).removeprefix("of ")


def state(payload: "casstore.PayloadInfo | casstore.ConversationMessage") -> str:
    """Why its content cannot be read, if it cannot."""
    return "revoked" if payload.revoked else "withheld" if payload.hash_only else ""


def _terms(text: str) -> list[tuple[float, str]]:
    """The numbers and units of a duration, or nothing if the text is not one."""
    text = " ".join(text.lower().split())
    terms = [(float(n), unit[:-1] if unit[2:].endswith("s") else unit) for n, unit in _TERM.findall(text)]
    return terms if not _TERM.sub("", text) and all(unit in _SECONDS for _, unit in terms) else []


def _seconds(terms: list[tuple[float, str]]) -> float:
    return sum(number * _SECONDS[unit] for number, unit in terms)


def parse_lifetime(text: str) -> float:
    """A duration in seconds. Data is erased by it, so `6m` is refused: it may have been meant as months."""
    terms = _terms(text)
    if not terms:
        raise click.UsageError(f"{text!r} is not a duration; write it like 90d, '6 months' or 12h")
    if terms[0][1] == "m":
        raise click.UsageError(f"{text!r} could be minutes or months; write min or mo")
    if not (seconds := _seconds(terms)):
        raise click.UsageError("the duration must be above zero; off removes the rule")
    return seconds


def describe(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    for unit in "day", "hour", "minute", "second":
        if seconds % _SECONDS[unit] == 0:
            return count(int(seconds // _SECONDS[unit]), unit)
    return f"{seconds:,} seconds"


def parse_moment(text: str) -> datetime:
    """A date, with or without a time and zone, or how long ago. It is local unless it says otherwise."""
    now, words = datetime.now(), " ".join(text.lower().replace(",", " ").split())
    if words in _DAYS_BACK:
        return datetime.combine(now - timedelta(_DAYS_BACK[words]), datetime.min.time()).astimezone()
    with suppress(ValueError, OverflowError):
        if words == "now" or _terms(words.removesuffix(" ago")):
            return now.astimezone() - timedelta(seconds=_seconds(_terms(words.removesuffix(" ago"))))
        return datetime.fromisoformat(re.sub(r" (utc|gmt)$| (?=[+-]\d)", _zone, words).upper()).astimezone()
    for layout in (date + clock for date in _DATES for clock in _CLOCKS):
        with suppress(ValueError, OverflowError):
            return datetime.strptime(re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", words), layout).astimezone()
    if re.match(r"\d\d?[/.-]\d\d?[/.-]\d", words):
        raise click.BadParameter(f"{text!r} could have the day or the month first; write it like 2026-03-31")
    raise click.BadParameter(f"{text!r} is not a time; write it like 2026-03-31, yesterday or '3 days ago'")


def _zone(match: re.Match[str]) -> str:
    return "z" if match[1] else ""


since_option = click.option(
    "--since", type=parse_moment, metavar="WHEN", help="Only from this time on, such as 2026-03-31 or 3d."
)
before_option = click.option("--before", type=parse_moment, metavar="WHEN", help="Only before this time.")


def is_between(time: datetime, since: datetime | None, before: datetime | None) -> bool:
    return (since is None or since <= time) and (before is None or time < before)
