"""Whether a number with no label is a phone's, going by each country's numbering plan.

The library that knows the plans is imported on first use, as few policies need it.
"""

import re
from functools import lru_cache

_WITH_TRUNK_ZERO = "GB DE FR IT NL BE CH AT SE IE AU NZ JP KR CN IN ID PH TR ZA NG IL UA"
_NORTH_AMERICAN = r"(?:1[ .-]?)?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\1|[2-9]\d\d \d{3}-)\d{4}"
_REGIONS = (
    (r"\(?0[1-9](?!\d{3}-\d{4}\Z)", _WITH_TRUNK_ZERO),  # but for a ZIP code
    (r"(?:1 )?\d{3} \d{3} \d{4}\Z", "US CA"),
    (r"1\d\d[ -]\d{4}[ -]\d{4}\Z", "CN"),
    (r"\(\d\d\)", "BR"),
    (r"8 ?\(", "RU"),
    (r"[67]\d\d \d\d \d\d \d\d\Z", "ES"),
)
"""Where a number that opens so may be from. Other national forms look too much like any figures."""


@lru_cache(maxsize=1024)
def is_international(number: str) -> bool:
    """Grouped digits need only a possible length. A short run may be a signed figure, so must be in use."""
    import phonenumbers

    try:
        parsed = phonenumbers.parse(number)
    except phonenumbers.NumberParseException:
        return False
    if phonenumbers.is_possible_number_with_reason(parsed) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return False
    if not number[1:].isdigit():
        return len(re.sub(r"\D", "", number)) >= 8
    return not number.endswith("00000") and (len(number) > 11 or phonenumbers.is_valid_number(parsed))


@lru_cache(maxsize=1024)
def is_national(number: str) -> bool:
    """Whether some country has such a number, and groups its digits so."""
    if re.fullmatch(_NORTH_AMERICAN, number):
        return True
    groups = re.findall(r"\d+", number)
    if not 9 <= sum(map(len, groups)) <= 12:
        return False
    regions = next((regions for opening, regions in _REGIONS if re.match(opening, number)), "")
    return any(_is_written_so(groups, region) for region in regions.split())


def _is_written_so(groups: list[str], region: str) -> bool:
    import phonenumbers

    try:
        parsed = phonenumbers.parse("".join(groups), region)
    except phonenumbers.NumberParseException:
        return False
    if not phonenumbers.is_possible_number(parsed):
        return False
    usual = re.findall(r"\d+", phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL))
    if region in ("US", "CA"):
        return phonenumbers.is_valid_number(parsed)
    # People agree on where the area code ends, and less on how to group the rest.
    is_split_alike = usual[0] == groups[0] and len(groups) <= 3 and min(map(len, groups[1:])) > 2
    return usual == groups or (is_split_alike and phonenumbers.is_valid_number(parsed))
