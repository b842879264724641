"""Finds payment card numbers, in the digits of any script and beside its letters."""

import re
from collections.abc import Iterator

# Accented Latin letters continue a word. Other scripts may run right up to a number.
LATIN_WORD = "A-Za-z0-9_\u00c0-\u024f"
_GAP = "[ \u00a0\u2009\u202f\u3000\u2010-\u2013\uff0d-]"
_RUN = re.compile(
    rf"(?=\d)(?<![{LATIN_WORD}\d])(?<![\x00-\x7f][.-])(?<!^[.-])\d{{4}}(?:{_GAP}?\d){{9,80}}"
    rf"(?![{LATIN_WORD}\d]|-[{LATIN_WORD}]|\.\d)"
)
_GROUP = re.compile(r"\d+")
_USUAL = re.compile(r"[3-6]\d{14,15}")
# One number in ten passes the checksum, so the rarer lengths need an issuer that uses them and a card's grouping.
_RARE = re.compile(
    r"4\d{12}|3[0689]\d{12}|2[2-7]\d{14}|4\d{16,18}|(?:3[0568]|22)\d{14,17}|(?:5[06-8]\d|6\d\d)\d{10,16}|9558\d{15}"
)
_GROUPING = re.compile(r"\d+|(?:4 ){2,4}[1-5]|4 6 [45]|4 3 3 3|6 1[0-3]")
_NAMED_OTHERWISE = re.compile(
    r"(?:(?<![a-z])(?i:id|ts|ns|order|trace|span|seed|hash|size|bytes|offset|inode|time|timestamp|nonce)|[a-z]I[dD]"
    r"|订单号?|单号|流水号)[\"']?\s?[:=#\uff1a]?\s?[\"']?$"
)
_NAMED_A_CARD = re.compile(r"card|卡", re.I)
_LABEL_CHARS = 20


def without_cards(text: str, mask: str) -> str:
    pieces, done = [], 0
    for run in _RUN.finditer(text):
        for start, end in _cards_in(run):
            pieces += [text[done:start], mask]
            done = end
    return "".join([*pieces, text[done:]])


def _cards_in(run: re.Match[str]) -> Iterator[tuple[int, int]]:
    """A run of digit groups may hold an amount, a date or a second card as well."""
    groups = list(_GROUP.finditer(run.string, *run.span()))
    label = run.string[max(0, run.start() - _LABEL_CHARS) : run.start()]
    may_be_rare = not _NAMED_OTHERWISE.search(label) or bool(_NAMED_A_CARD.search(label))
    first = after_card = 0
    while first < len(groups):
        in_a_list = first > after_card and len(groups[first - 1][0]) == len(groups[first][0]) == 4
        ends = [len(groups)] if in_a_list else range(min(len(groups), first + 13), first, -1)
        end = next((end for end in ends if _is_card([each[0] for each in groups[first:end]], may_be_rare)), None)
        if end is None:
            first += 1
        else:
            yield groups[first].start(), groups[end - 1].end()
            first = after_card = end


def _is_card(groups: list[str], may_be_rare: bool) -> bool:
    if len(groups[0]) < 4 or not 13 <= sum(map(len, groups)) <= 19:
        return False
    digits = [int(char) for char in "".join(groups)]
    number, grouping = "".join(map(str, digits)), " ".join(str(len(group)) for group in groups)
    is_issued = _USUAL.fullmatch(number) or (may_be_rare and _RARE.fullmatch(number) and _GROUPING.fullmatch(grouping))
    return bool(is_issued) and _passes_luhn(digits[::-1])


def _passes_luhn(backwards: list[int]) -> bool:
    return (sum(backwards[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in backwards[1::2])) % 10 == 0
