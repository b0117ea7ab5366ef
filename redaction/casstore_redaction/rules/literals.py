"""Finds where a value ends, in plain text and at any depth of JSON escaping."""

from collections.abc import Iterator

from ..spans import REACH, regex
from .values import is_generated, is_random, is_wordy

QUOTE = rb"\\*+[\"'`]"
LINE_BREAK = rb"(?:\r?\n|(?:\\++r)?\\++n)"
GUTTER = rb"(?: *\d+(?:\t|\\+t|\xe2\x86\x92|\\+u2192)|\+)"
"""A line's number, or the mark of an added line in a diff."""
NEXT_LINE = rb"(?:%b%b?+)" % (LINE_BREAK, GUTTER)

_LONGEST = REACH - 1024
"""Of a value. Its name and its end must both lie within reach."""
_LONGEST_MIXED = 256
"""Past this length an unquoted value goes on only as an encoding does, so that dense names stay cheap."""
_NARROWEST, _WIDEST = 60, 256
"""The widths at which text is taken to be wrapped."""
_ENCODED = rb"(?:[\w+/.~%|-]++|\\++/)*+=*"
# A quote belongs to the value only between letters, and a backslash unless it escapes a quote or a space.
# Chinese, Japanese and Korean end it, since they put no space before the rest of the sentence.
_BARE = (
    rb"(?:[^\s\"'`\\\0-\x1f\x7f-\xff%b]++|[\"'`](?=[0-9A-Za-z])"
    rb"|\\++(?![nrt\"'\s]|u00[01]|u002[267]|u003[ce]|x1b|\Z)"
    rb"|(?![\xe3-\xed\xef]|\xe2\x80)(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})[\x80-\xbf]|%b)*+"
)
_OPENERS = dict(zip(b")]}>", b"([{<", strict=True))


def read_quoted(text: bytes, at: int) -> tuple[int, int] | None:
    """The content of the string literal that opens at `at`, if it closes on the same line."""
    opening = regex(rb"[bruN@]?(\\{0,31}+)([\"'`])(\1\2\1\2(?=\w))?").match(text, at)
    if not opening:
        return None
    start, quote, doubled = opening.end(), opening[2], 0
    # Each round of escaping doubles the backslashes and adds one, so a quote's own count tells its depth.
    depth = len(opening[1])
    # A line break ends the search, and so does the end of a JSON string around a literal of another kind.
    breaks = rb"\\{1,%d}n" % depth if depth else rb"(?!)" if quote == b'"' else rb"\\++n|\"[,}\]] ?[\"}\]]"
    stops = regex(rb"(?<!\\)(?:(\\*+)%b|%b)|[\n\0]" % (quote, breaks))
    for found in stops.finditer(text, start, start + _LONGEST):
        if found[1] is None or len(found[1]) < depth:
            break
        if len(found[1]) % (2 * depth + 2) != depth or found.end() <= doubled:
            continue
        closing = found.end() - 1 - depth
        # SQL, YAML, CSV and C# escape a quote by doubling it.
        twin = regex(rb"\\{%d}%b(?![\s\"]|[,;)}\]]+(?:[\s\\\"]|\Z)|\\+[nr]|\Z)" % (depth, quote))
        if closing == start or opening[3] or not (second := twin.match(text, found.end())):
            return start, closing
        doubled = second.end()
    # A literal that was cut short still gives up its first word.
    return start, read_bare(text, start, b"")


def read_bare(text: bytes, start: int, stops: bytes, *, fields: bool = False) -> int:
    """The end of an unquoted value. With `fields`, another `name=` after `&`, `,` or `;` ends it too."""
    ampersand = rb"(?!)" if b"&" in stops else rb"\\++u0026"
    found = regex(_BARE % (stops, ampersand)).match(text, start, start + _LONGEST_MIXED)
    value = found[0] if found else b""
    if len(value) > _LONGEST_MIXED - 8 and (
        rest := regex(_ENCODED).match(text, start + len(value), start + _LONGEST)
    ):
        value += rest[0]
    next_field = rb"[;&,][A-Za-z_][\w.-]+=(?!=)|,[a-z_]\w+:" if fields else rb";[A-Za-z_][\w.-]+="
    for field in regex(next_field + rb"|</[\w:.-]+>|-\](?:\{\+|\Z)|\+\}\Z").finditer(value):
        if not regex(rb"[;&,]").match(field[0]) or _is_field(field[0][1:-1]):
            value = value[: field.start()]
            break
    if is_generated(value[:-1]) and not value.endswith((b",", b".")):
        return start + len(value)
    for _ in range(8):  # the punctuation of the code or the sentence around it
        last = value[-1:]
        unbalanced = last and last[0] in _OPENERS and _OPENERS[last[0]] not in value
        if not (unbalanced or last in (b",", b";") or (last == b"." and not value.endswith(b".."))):
            break
        value = value[:-1]
    return start + len(value)


def _is_field(name: bytes) -> bool:
    """Whether a name is one that a program would use, and no chance part of a password."""
    return regex(rb"(?:[A-Z]?[a-z]{2}|[A-Z]{3}|X-)[A-Za-z_.-]*").fullmatch(name) is not None or is_wordy(name)


def starts_line(text: bytes, at: int) -> bool:
    """Whether only indentation, a list's dash, a gutter or `export` stands before `at` on its line."""
    lead = rb"(?:\A|[\n\0]|\\n|(?:\A|[:\[,] ?)\\*\")%b?[ \t-]*(?:export )?\Z" % GUTTER
    return regex(lead).search(text, max(0, at - 48), at) is not None


def wrapped_end(text: bytes, start: int, end: int) -> int:
    """The end of a random value that may have filled its line and gone on below."""
    further = regex(rb"%b([\w+/.-]{6,%d}+=*+)(?![^\s\"'\\])" % (LINE_BREAK, _WIDEST))
    if not further.match(text, end) or not is_random(text[start:end], 16):
        return end
    is_hex = regex(rb"[0-9a-f]+").fullmatch
    while end >= _NARROWEST and not regex(LINE_BREAK).search(text, end - _NARROWEST, end):
        below = further.match(text, end, start + _LONGEST)
        if not below or not is_random(below[1], 6) or (is_hex(below[1]) and not is_hex(text, end - 8, end)):
            break
        end = below.end()
    return end


def read_block(text: bytes, at: int) -> Iterator[tuple[int, int]]:
    """The lines of the YAML block scalar that opens at `at`, if one does."""
    if opening := regex(rb"[|>][+-]?").match(text, at):
        line, end, indent = regex(NEXT_LINE + rb"( ++)([^\r\n\"\\]++)"), opening.end(), None
        while (found := line.match(text, end, at + REACH)) and indent in (None, found[1]):
            yield found.span(2)
            end, indent = found.end(), found[1]


def read_items(text: bytes, at: int) -> list[tuple[int, int]]:
    """The values in the list that opens at `at`, or on the lines below it."""
    items: list[tuple[int, int]] = []
    space, limit = rb"(?:[ \t]|%b(?:-(?=  ))?)*+" % NEXT_LINE, at + REACH // 2
    lead = regex(rb"[\[(]%b|(?:%b){1,2}(?:-(?=  ))? ++" % (space, NEXT_LINE)).match(text, at, at + 256)
    while lead and lead.end() < limit and (item := read_quoted(text, lead.end())):
        if regex(QUOTE + rb" ?[:=]").match(text, item[1]):
            break  # a key, not a value
        items.append(item)
        lead = regex(rb"%b,?%b" % (QUOTE, space)).match(text, item[1], limit)
    if items:
        return items
    line = regex(
        rb"(?:%b *+- ++|%b ++|(?:%b){2})([^\s\"'\\]++)(?<!:)(?=%b|\\*\"[,}]|\Z)" % ((NEXT_LINE,) * 4)
    )
    while found := line.match(text, at, limit):
        items.append(found.span(1))
        at = found.end()
    return items


def read_leaves(text: bytes, at: int, quote: bytes) -> list[tuple[int, int, bytes]]:
    """The strings and numbers in the JSON value at `at`, each with the quote that its marker needs."""
    leaves: list[tuple[int, int, bytes]] = []
    depth, limit = 0, at + REACH
    tokens = regex(
        rb"(?:[\s,:]|\\++[nrt]|true|false|null|True|False|None)*+(?:([\[{])|([\]}])|(-?\d[\d.eE+-]*)|)"
    )
    if not regex(rb"[\[{\d-]").match(text, at):
        return leaves
    while token := tokens.match(text, at, limit):
        at = token.end()
        if token[1] or token[2]:
            depth += 1 if token[1] else -1
        elif token[3]:
            leaves.append((*token.span(3), quote))
        elif text.startswith(quote, at) and (string := read_quoted(text, at)):
            at = string[1] + len(quote)
            if not regex(rb"\s*:").match(text, at):
                leaves.append((*string, b""))
        else:
            break
        if depth <= 0:
            break
    return leaves
