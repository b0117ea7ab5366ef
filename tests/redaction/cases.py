"""Model-labelled cases. They are templates, filled in at run time, so that no file holds a token.

Each line of the text files here is a case, and ⏎ is a line break within it. «kind:length» is a secret,
⟨kind:length⟩ is random text that must stay, and «=text» is a secret, or a part of one, given outright.
"""

import base64
import json
import random
import re
import string
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_BASE62 = string.ascii_letters + string.digits
_ALPHABETS = {
    "an": _BASE62,
    "pw": _BASE62,
    "sym": _BASE62 + "!#%*+-^_~",
    "any": _BASE62 + "!#$%&()*+,-./:;<=>?@[]^_{|}~",
    "b32": string.ascii_uppercase + "234567",
    "b64": _BASE62 + "+/",
    "url": _BASE62 + "-_",
    "word": _BASE62 + "_",
    "hex": "0123456789abcdef",
    "HEX": "0123456789ABCDEF",
    "lower": string.ascii_lowercase + string.digits,
    "digits": string.digits,
}
_SLOT = re.compile("((?:«[^»]*»)+)")
_MARKERS = re.compile(r"(?:\[redacted:[\w-]+\])+")


@dataclass(frozen=True)
class Case:
    parts: tuple[str, ...]
    """Text that stays and secrets, in turn."""

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.parts[1::2]

    def map(self, change: Callable[[str], str]) -> "Case":
        return Case(tuple(map(change, self.parts)))

    def between(self, before: str, after: str) -> "Case":
        parts = list(self.parts)
        parts[0] = before + parts[0]
        parts[-1] += after
        return Case(tuple(parts))

    def in_json(self) -> "Case":
        return self.map(lambda part: json.dumps(part)[1:-1]).between('{"output": "', '", "exit": 0}')

    def is_clean(self, output: bytes) -> bool:
        """Whether markers stand for exactly the secrets, and every other byte is as it was."""
        text = output.decode()
        return tuple(_MARKERS.split(text)) == self.parts[::2] if self.secrets else text == self.text


def generate(kind: str, rng: random.Random) -> str:
    if kind.startswith("="):
        return kind[1:]
    if kind == "uuid":
        return str(uuid.UUID(int=rng.getrandbits(128), version=4))
    if kind == "human":
        word, tail = rng.choice(["Harbor", "Velvet", "Falcon", "Meadow"]), generate("lower:4", rng)
        return f"{word}{rng.randint(10, 99)}{rng.choice('!#$@')}{tail}"
    if kind == "login":
        return base64.b64encode(f"deploy:{generate('pw', rng)}".encode()).decode()
    alphabet, _, length = kind.partition(":")
    return "".join(rng.choices(_ALPHABETS[alphabet], k=int(length or rng.randint(12, 20))))


def fill(template: str, seed: int = 0) -> Case:
    rng = random.Random(f"{seed} {template}")
    parts = _SLOT.split(template.replace("⏎", "\n"))
    return Case(tuple(re.sub("[«⟨](.*?)[»⟩]", lambda slot: generate(slot[1], rng), part) for part in parts))


def templates(name: str) -> list[str]:
    lines = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith("## ")]


def token_templates() -> list[tuple[str, str]]:
    """Each known kind of token, after the name of the rule that should remove it."""
    return [(rule, template) for line in templates("tokens") for rule, template in [line.split(" ")]]


def private_key(label: str, lines: int = 6, width: int = 64) -> Case:
    body = f"«b64:{width}»⏎" * lines + "«b64:22»«===»"
    return fill(f"-----BEGIN {label}-----⏎{body}⏎-----END {label}-----")


def _in_output(case: Case) -> Case:
    return case.between("$ make check\n", "\nDone in 3s\n")


SETTINGS: dict[str, Callable[[Case], Case]] = {
    "alone": lambda case: case,
    "in output": _in_output,
    "CRLF": lambda case: _in_output(case).map(lambda part: part.replace("\n", "\r\n")),
    "in JSON": lambda case: _in_output(case).in_json(),
    "a whole JSON string": Case.in_json,
    "in JSON twice": lambda case: _in_output(case).in_json().in_json(),
}
"""The ways in which a tool's output reaches a store."""
