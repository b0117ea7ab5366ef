"""Credentials that are known by their own shape, and telling them from chance runs in other text."""

from collections.abc import Iterator
from functools import partial

import msgspec

from ..spans import REACH, Span, Trigger, regex
from .values import BASE64, is_random, is_sample, is_wordy, wordiness

HEX = rb"0-9a-f"
LOWER36 = rb"0-9a-z"
BASE62 = rb"0-9A-Za-z"
WORD = BASE62 + rb"_"
_BASE64_CLASS = BASE62 + rb"+/"
BASE64URL = BASE62 + rb"_\-"
DOTTED = BASE64URL + rb"."


_LONGEST_BODY = 8192
_ANY_BASE64 = BASE64 + b"_-"
_BLOB = 64
"""This much random base64 beside a token makes it part of something else."""

_ESCAPED_BASE64 = rb"\\{1,8}/|%2[BbFf]|\\{1,8}u002[BbFf]"
_PADDING = rb"(?:=|%3[Dd]|\\{1,8}u003[Dd]){0,2}"
_WRAP = rb"(?:\r{0,2}\n|(?:\\{1,8}r)?\\{1,8}n)[ \t]{0,40}"
_ENDS_ESCAPE = (
    rb"(?:\\[nrtfbv0]|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|%(?:25)?[0-9a-fA-F]{2}"
    rb"|\[[0-9;]*[mK]|(?s:[\0-\x08\x12\x1a\x7f-\xff].))\Z"  # in binary data a length byte may be a letter
)
_OPAQUE_OPENING = (
    rb"(?i)(?:(?:signature|encrypted_?(?:content|index))\\*[\"']\s*[:=]\s*\\*[\"']|;base64,|sha\d+="
    rb"|(?:signature|encrypted_content)[=\x1f\0]+[\"']?)\Z"
)


class Format(msgspec.Struct, frozen=True):
    """A token: one of some prefixes, then a body that runs as far as its alphabet does."""

    rule: str
    prefixes: bytes
    """Separated by spaces."""
    alphabet: bytes
    shortest: int
    longest: int
    """The longest body that is usual. A longer one is removed whole, but not followed onto another line."""
    shape: bytes = b""
    """A pattern that the body must open with."""
    weak: bool = False
    """The prefix is common in other text, so the token must stand alone and look random."""
    probe: int = 0
    """How much of the body the scan checks. It saves hits, but misses a token that is wrapped sooner."""
    lead: tuple[bytes, int, int] | None = None
    """The alphabet and the least and greatest length of a part of the token that comes before the prefix."""
    near: bytes = b""
    """A lower-case word that must come shortly before the token."""


_NOTHING_MORE = rb"(?![0-9A-Za-z])"

FORMATS = (
    # Model providers and their tools
    Format("openai", b"sk-proj- sk-svcacct- sk-admin- sk-None-", BASE64URL, 32, 156),
    Format("openai", b"sk-", BASE64URL, 48, 48, rb"[\w-]{16,90}T3BlbkFJ", weak=True, probe=16),
    Format("anthropic", b"sk-ant-", BASE64URL, 32, 103),
    Format("openrouter", b"sk-or-v1-", BASE62, 32, 64),
    Format("langfuse", b"sk-lf-", HEX + rb"\-", 36, 36),
    Format("sk-key", b"sk-", BASE62, 32, 48, weak=True, probe=16),
    Format("google-api-key", b"AIza", BASE64URL, 35, 35, weak=True),
    Format("google-api-key", b"AQ.Ab8RN6", BASE64URL, 32, 44),
    Format("huggingface", b"hf_ api_org_", BASE62, 34, 34, weak=True, probe=12),
    Format("groq", b"gsk_", BASE62, 40, 52),
    Format("xai", b"xai-", BASE64URL, 60, 120),
    Format("perplexity", b"pplx-", BASE62, 40, 48),
    Format("replicate", b"r8_", BASE64URL, 37, 37, weak=True),
    Format("together", b"tgp_v1_", BASE64URL, 40, 43),
    Format("cerebras", b"csk-", BASE62, 40, 48),
    Format("nvidia", b"nvapi-", BASE64URL, 48, 70),
    Format("elevenlabs", b"sk_", BASE62, 48, 48, weak=True, probe=20),
    Format("cursor", b"key_", HEX, 64, 64, weak=True, probe=10, near=b"cursor"),
    Format("langsmith", b"lsv2_pt_ lsv2_sk_", WORD, 32, 43),
    Format("pinecone", b"pcsk_", WORD, 48, 70),
    Format("wandb", b"wandb_v1_", WORD, 48, 77),
    Format("tavily", b"tvly- tvly-dev- tvly-prod-", BASE62, 16, 32),
    # Clouds and hosting
    Format("aws-key-id", b"AKIA ASIA ABIA ACCA", rb"0-9A-Z", 16, 16, rb".{16}" + _NOTHING_MORE, weak=True),
    Format("aws-session-token", b"IQoJb3JpZ2lu FwoGZXIvYXdz FQoGZXIvYXdz", _BASE64_CLASS, 80, 2000),
    Format("aws-bedrock", b"ABSK", _BASE64_CLASS, 100, 269, weak=True),
    Format("aws-bedrock", b"bedrock-api-key-", _BASE64_CLASS, 28, 4000),
    Format("google-oauth", b"ya29.", DOTTED, 20, 2000),
    Format("google-oauth", b"1//0", BASE64URL, 40, 110, weak=True),
    Format("google-oauth", b"GOCSPX-", BASE64URL, 24, 28),
    Format("azure", b"JQQJ99", BASE62 + rb"=", 18, 32, lead=(BASE62, 52, 52)),
    Format("azure-entra", b"Q~", DOTTED + rb"~", 30, 34, weak=True, probe=6, lead=(DOTTED + rb"~", 4, 4)),
    Format("alibaba-key-id", b"LTAI", BASE62, 12, 21, rb".{12,21}" + _NOTHING_MORE, weak=True),
    Format("digitalocean", b"dop_v1_ doo_v1_ dor_v1_", BASE62, 48, 64),
    Format("cloudflare", b"cfut_ cfat_ cfk_", BASE62, 40, 48),
    Format("heroku", b"HRKU-", BASE64URL, 36, 60),
    Format("vercel", b"vcp_ vck_ vca_ vcr_ vci_", BASE64URL, 48, 56),
    Format("netlify", b"nfp_", WORD, 36, 36),
    Format("fly", b"fm2_ fm1a_ fm1r_", _BASE64_CLASS + rb"_\-", 80, 2000),
    Format("render", b"rnd_", BASE62, 28, 28, weak=True),
    Format("databricks", b"dapi", HEX + rb"\-", 32, 34, rb"[0-9a-f]{32}", weak=True),
    Format("vault", b"hvs. hvb. hvr.", BASE64URL, 24, 300),
    Format("terraform", b".atlasv1.", BASE64URL + rb"=", 48, 70, lead=(BASE62, 14, 14)),
    Format("pulumi", b"pul-", HEX, 40, 40),
    Format("doppler", b"dp.pt. dp.st. dp.ct. dp.sa. dp.scim. dp.audit.", DOTTED, 40, 80),
    Format("1password", b"ops_eyJ", _BASE64_CLASS + rb"_\-", 100, 2000),
    Format("tailscale", b"tskey-", BASE64URL, 24, 80),
    # Source hosts, CI and package registries
    Format("github", b"ghp_ gho_ ghu_", BASE62, 36, 36),
    Format("github", b"ghr_", BASE62, 36, 76),
    Format("github", b"ghs_", BASE62, 36, 36),
    Format("github", b"ghs_", DOTTED, 36, 1000, rb"\d+_eyJ"),
    Format("github", b"github_pat_", WORD, 48, 82),
    Format(
        "gitlab", b"glpat- glrt- gldt- glcbt- glptt- glagent- gloas- glft- glsoat- glimt-", DOTTED, 20, 320
    ),
    Format("atlassian", b"ATATT ATCTT", BASE64URL + rb"=", 80, 200, weak=True),
    Format("atlassian", b"ATBB", BASE64URL + rb"=", 24, 40, weak=True),
    Format("circleci", b"CCIPAT_ CCIPRJ_", WORD, 48, 63),
    Format("buildkite", b"bkua_", BASE62, 40, 53),
    Format("npm", b"npm_", BASE62, 36, 36),
    Format("pypi", b"pypi-AgE", BASE64URL, 48, 1000),
    Format("rubygems", b"rubygems_", HEX, 48, 48),
    Format("crates-io", b"cio", BASE62, 32, 32, rb".{32}" + _NOTHING_MORE, weak=True, probe=14),
    Format("nuget", b"oy2", LOWER36, 43, 43, rb".{43}" + _NOTHING_MORE, weak=True),
    Format("docker-hub", b"dckr_pat_ dckr_oat_", BASE64URL, 24, 32),
    Format("jfrog", b"AKCp", BASE62, 64, 70, weak=True),
    Format("jfrog", b"cmVmdGtu", BASE62, 48, 56),
    Format("jfrog", b"cmVmd", BASE62, 59, 59, rb".{59}" + _NOTHING_MORE, weak=True),
    # Messaging, payments and other services
    Format("slack", b"xoxb-", BASE62 + rb"\-", 32, 60, rb"\d"),
    Format("slack", b"xoxp- xoxa- xoxs- xoxr-", BASE62 + rb"\-", 32, 76, rb"\d"),
    Format("slack", b"xapp-", BASE62 + rb"\-", 48, 92, rb"\d"),
    Format("slack", b"xoxc- xoxe- xoxe.xoxp- xoxe.xoxb-", BASE62 + rb"\-", 48, 170),
    Format("slack", b"xoxd-", _BASE64_CLASS + rb"\-", 48, 300),
    Format("telegram", b":A", BASE64URL, 34, 34, probe=12, lead=(rb"0-9", 8, 11)),
    Format("twilio", b"SK", HEX, 32, 32, rb".{32}" + _NOTHING_MORE, weak=True, probe=10),
    Format("sendgrid", b"SG.", DOTTED, 60, 66, rb"[\w-]{20,24}\.", weak=True),
    Format("mailgun", b"key-", LOWER36, 32, 32, rb".{32}" + _NOTHING_MORE, weak=True, probe=12),
    Format("resend", b"re_", WORD, 33, 33, rb"[^_]{8}_[^_]{24}", weak=True, probe=21),
    Format("stripe", b"sk_live_ sk_test_ rk_live_ rk_test_ sk_prod_", BASE62, 20, 99),
    Format("webhook-secret", b"whsec_", _BASE64_CLASS, 24, 64),
    Format("square", b"sq0atp- sq0csp-", BASE64URL, 22, 60),
    Format("square", b"EAAA", BASE64URL, 56, 60, weak=True),
    Format("shopify", b"shpat_ shpca_ shppa_ shpss_", BASE62, 32, 32),
    Format("supabase", b"sbp_ sbp_oauth_ sbp_v0_", BASE62, 40, 40),
    Format("supabase", b"sb_secret_", BASE64URL, 24, 31),
    Format("neon", b"napi_", BASE62, 48, 64, weak=True, probe=12),
    Format("neon", b"npg_", BASE62, 12, 16, weak=True),
    Format("planetscale", b"pscale_pw_ pscale_tkn_ pscale_oauth_", DOTTED + rb"=", 32, 64),
    Format("sentry", b"sntryu_", BASE62, 48, 64),
    Format("sentry", b"sntrys_", _BASE64_CLASS + rb"=_", 80, 300),
    Format("grafana", b"glsa_", WORD, 32, 41),
    Format("grafana", b"glc_", _BASE64_CLASS, 32, 200),
    Format("linear", b"lin_api_ lin_oauth_", BASE62, 32, 64),
    Format("notion", b"ntn_", BASE62, 40, 46),
    Format("notion", b"secret_", BASE62, 43, 43, weak=True, probe=16),
    Format("postman", b"PMAK-", BASE62 + rb"\-", 48, 59),
    # Standards
    Format("jwt", b"eyJ", DOTTED, 36, 4000, rb"[\w-]{7,}+\.[\w-]*+\.[\w.-]{16}", weak=True),
    Format("age", b"AGE-SECRET-KEY-1", rb"0-9A-Z", 48, 58),
)


def triggers() -> Iterator[Trigger]:
    for token in FORMATS:
        probe = b"[%b]{%d}" % (token.alphabet, token.probe) if token.probe else b""
        lead = b"[%b]" % token.lead[0] if token.lead and token.probe else b""
        for prefix in token.prefixes.split():
            yield Trigger(lead + prefix.replace(b".", rb"\.") + probe, partial(_confirm, token, prefix))


def _confirm(token: Format, prefix: bytes, text: bytes, hit: int) -> Iterator[Span]:
    body_start = hit - token.probe
    start = body_start - len(prefix)
    if _repeats(token, prefix, text, start):
        return
    if token.lead and (start := _lead_start(text, start, *token.lead)) < 0:
        return
    is_glued = not starts_word(text, start)
    if token.weak and is_glued:
        return
    lines = _read_body(token, text, body_start)
    if len(lines) > 1 and not _is_body(token, b"".join(text[low:high] for low, high in lines)):
        del lines[1:]
    if len(lines) == 1 and not _is_body(token, text[body_start : lines[0][1]]):
        return
    body = text[body_start : lines[0][1]]
    if is_glued and (len(body) > token.longest or wordiness(body) > -24):
        return  # such as a mangled symbol
    if token.near and token.near not in text[max(0, start - 200) : start].lower():
        return
    if prefix.startswith(b"key") and regex(rb"(?<=\w[-_])").match(text, start):
        return  # the end of a name, such as cache-key-, before a hash
    if not is_inside_blob(text, start, lines[0][1], weak=token.weak):
        yield Span(start, lines[-1][1], token.rule)


def starts_word(text: bytes, offset: int) -> bool:
    """Whether no word runs into `offset`. The last letter of an escape or a colour code is not a word."""
    if not text[offset - 1 : offset].isalnum():
        return True
    before = text[max(0, offset - 16) : offset]
    return not before.isalnum() and regex(_ENDS_ESCAPE).search(before) is not None


def _repeats(token: Format, prefix: bytes, text: bytes, start: int) -> bool:
    """Whether the prefix lies in the body after an earlier one, which has been judged with all of it."""
    earlier = text.rfind(prefix, max(0, start - 4 * _BLOB), start)
    return earlier >= 0 and bool(regex(b"[%b]*+" % token.alphabet).fullmatch(text, earlier, start))


def _lead_start(text: bytes, end: int, alphabet: bytes, least: int, most: int) -> int:
    """Where the part of a token before its prefix starts, or -1. It crosses a line only to be long enough."""
    on_one_line = rb"(?<!\\)[%b]{%d,%d}+\Z" % (alphabet, least, most)
    wrapped = rb"(?<!\\)(?:[%b](?:%b)?){%d}\Z" % (alphabet, _WRAP, least)
    lead = regex(on_one_line).search(text, max(0, end - most), end)
    lead = lead or regex(wrapped).search(text, max(0, end - least - 48), end)
    return lead.start() if lead else -1


def _read_body(token: Format, text: bytes, start: int) -> list[tuple[int, int]]:
    """The range of the body, and of its further lines if a terminal or an editor wrapped it."""
    run = rb"[%b]{0,%d}+" % (token.alphabet, _LONGEST_BODY)
    if b"=" in token.alphabet and b"+" not in token.alphabet:
        run = rb"(?:[%b]|%%3[Dd]|\\{1,8}u003[Dd]){0,%d}+" % (token.alphabet, _LONGEST_BODY)
    elif b"+" in token.alphabet:
        run = rb"(?:[%b]|%b){0,%d}+%b" % (token.alphabet, _ESCAPED_BASE64, _LONGEST_BODY, _PADDING)
    end = _run_end(run, text, start)
    lines, size = [(start, end)], end - start
    while (
        size < token.longest and text[end : end + 1] in b"\r\n\\" and (wrap := regex(_WRAP).match(text, end))
    ):
        end = _run_end(run, text, wrap.end())
        width = end - wrap.end()
        if not width or size + width > token.longest or not _continues(token, text, lines, wrap.end(), end):
            break
        lines.append((wrap.end(), end))
        size += width
    low, high = lines[-1]
    lines[-1] = low, low + len(text[low:high].rstrip(b"."))  # a full stop ends the sentence, not the token
    return lines


def _run_end(run: bytes, text: bytes, start: int) -> int:
    found = regex(run).match(text, start)
    return found.end() if found else start


def _continues(token: Format, text: bytes, lines: list[tuple[int, int]], start: int, end: int) -> bool:
    """Whether the run that opens a line is the rest of a token, and not the next thing in the output."""
    run, size = text[start:end], sum(high - low for low, high in lines)
    if regex(rb"[=:(/]|[_.-]?\w| +=").match(text, end):
        return False
    if len(lines) > 1 and lines[-1][1] - lines[-1][0] < max(len(run), lines[0][1] - lines[0][0]):
        return False  # the line above was not full
    if size < token.shortest or size + len(run) == token.longest:
        is_word = is_wordy(run) and (len(run) > 7 or run.islower() or run.istitle() or run.isupper())
        if size < token.shortest:
            return not is_word or len(run) < 8
        return not is_word or (len(run) < 3 and not run.islower())
    ends_in_hex = regex(rb"(?<=[0-9a-f-]{6})").match(text, lines[-1][1])
    is_hash = regex(rb"[0-9a-f-]+").fullmatch(run) and not ends_in_hex
    is_token = run.startswith(tuple(token.prefixes.split()))
    return is_random(run, 6) and not is_hash and not is_token


def _is_body(token: Format, body: bytes) -> bool:
    if len(body) < token.shortest or (token.shape and not regex(token.shape).match(body)):
        return False
    if is_sample(body):
        return False
    if token.weak:
        return is_random(body)
    return not (is_wordy(body) and regex(rb"[_./-][A-Za-z]+[_./-]").search(body))


def is_inside_blob(text: bytes, start: int, end: int, *, weak: bool) -> bool:
    """Whether a token-shaped run is part of base64 data, or of a field that a model provider signs."""
    before = text[max(0, start - 2 * _BLOB) : start]
    lead = before[len(before.rstrip(_ANY_BASE64)) :]
    if len(lead) >= (_BLOB // 2 if weak else _BLOB) and is_random(lead[-_BLOB:]):
        one_alphabet = _one_alphabet(lead + text[start:end])
        if one_alphabet or len(lead) == len(before):
            return True
    if weak and (_is_wrapped_blob(text, start - len(lead), end) or _runs_on(text, start, end)):
        return True
    opening = start - len(lead)
    if len(lead) == 2 * _BLOB:
        before = text[max(0, start - REACH) : start]
        opening = start - len(before) + len(before.rstrip(_ANY_BASE64))
    field = text[max(0, opening - 40) : opening]
    return regex(_OPAQUE_OPENING).search(field) is not None


def _runs_on(text: bytes, start: int, end: int) -> bool:
    """Whether base64 data leads into a run and goes on after it."""
    after = text[end : end + _BLOB]
    is_joined = text[start - 1 : start] in (b"+", b"/") and len(after) == _BLOB
    return is_joined and not after.translate(None, BASE64) and is_random(after)


def _one_alphabet(run: bytes) -> bool:
    return not (b"+" in run or b"/" in run) or not (b"-" in run or b"_" in run)


def _is_wrapped_blob(text: bytes, start: int, end: int) -> bool:
    """Whether the run from `start` is a line of base64 data, going by the line above it."""
    if text[start - 1 : start] not in (b"\n", b"\\") or text[start:end].translate(None, BASE64):
        return False
    above = text[max(0, start - 80) : start].rstrip(b"\r\n\\").removesuffix(b"\\r")
    width = len(above) - len(above.rstrip(BASE64))
    return width >= 60 and end - start <= width + 1 and is_random(above[-width:])
