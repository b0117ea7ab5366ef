"""What a restore needs to repeat each later scrub: a fingerprint of each of its texts, or the text itself."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from casstore_index.audit import AuditEntry
from casstore_index.errors import SecretsNeeded, ValidationError

from ..core.fingerprints import FingerprintKey
from ..core.tables import FingerprintRow, Spelling
from ..erasure.scrub import check_of, to_secret

Secrets = Sequence[str | bytes | None]


@dataclass(repr=False)
class Scrubbed:
    """One text of one scrub. With neither `spellings` nor `text`, it is skipped."""

    entry: AuditEntry
    check: int | None
    """If None, a given text must be taken on trust."""
    spellings: list[Spelling] = field(default_factory=list)
    text: bytes | None = None

    @property
    def is_known(self) -> bool:
        return bool(self.spellings or self.text)


def scrubbed_by_run(
    key: FingerprintKey, entries: list[AuditEntry], rows: Iterable[FingerprintRow], secrets: Secrets
) -> dict[str, list[Scrubbed]]:
    """Raises `SecretsNeeded` if a text is lacking, and `ValidationError` for one that no scrub was given."""
    if isinstance(secrets, str | bytes) or not isinstance(secrets, Sequence):
        raise ValidationError("secrets", "must be a list of texts")
    runs = _runs(entries, rows)
    texts = [None if text is None else to_secret("secrets", text) for text in secrets]
    unplaced = [(place, text) for place, text in enumerate(texts) if not (text and _place(key, runs, text))]
    lacking = [each for run in runs.values() for each in run if not each.is_known]
    for number, (place, text) in enumerate(unplaced):
        if text is not None:
            if number >= len(lacking) or lacking[number].check is not None:
                raise ValidationError(
                    "secrets", f"text {place + 1} is not that of any scrub after the backup"
                )
            lacking[number].text = text
    if needed := [each.entry for each in lacking[len(unplaced) :]]:
        raise SecretsNeeded([f"{entry.id} at {entry.created_at:%Y-%m-%d %H:%M} UTC" for entry in needed])
    return runs


def _runs(entries: list[AuditEntry], rows: Iterable[FingerprintRow]) -> dict[str, list[Scrubbed]]:
    """A scrub's first records have the checks. There are none if it began before the backup, or in 0.1."""
    firsts: dict[str, AuditEntry] = {}
    runs: defaultdict[str, dict[int, Scrubbed]] = defaultdict(dict)
    for entry in entries:
        if entry.action == "scrub":
            run, checks, first = (
                str(entry.detail["run"]),
                entry.detail.get("checks", []),
                entry.detail.get("first", 0),
            )
            assert isinstance(checks, list) and isinstance(first, int)
            firsts.setdefault(run, entry)
            runs[run] |= {number: Scrubbed(entry, check) for number, check in enumerate(checks, first)}
    for row in rows:
        for run, number in row.scrubs:
            if run in runs:
                runs[run].setdefault(number, Scrubbed(firsts[run], None)).spellings = row.spellings
    return {run: list(texts.values()) or [Scrubbed(firsts[run], None)] for run, texts in runs.items()}


def _place(key: FingerprintKey, runs: dict[str, list[Scrubbed]], text: bytes) -> bool:
    """Give the text to each scrub that had it, and say whether any did."""
    spellings, is_placed = key.spellings(text), False
    for run, scrubbed in runs.items():
        check = check_of(key, run, text)
        for each in scrubbed:
            if each.check == check and each.spellings[:1] in ([], spellings[:1]):
                each.text, is_placed = text, True
    return is_placed
