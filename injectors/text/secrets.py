"""Finds secrets in text, by their form or by their label, and payment card numbers, in any script."""

# ruff: noqa: RUF001, RUF003

import re
from collections.abc import Iterator
from functools import lru_cache

from injectors.text.passwords import without_passwords

REDACTED = "[redacted]"

# Accented Latin letters continue a word. Other scripts may run right up to a number.
_LATIN_WORD = "A-Za-z0-9_\u00c0-\u024f"
_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|secret|(?:api|access|private|secret|auth)[_-]?key|(?<!page_)(?<!expected )token"
    r"|authorization|credentials?|cookie|cvv|cvc)"
)
_FOREIGN_NAME = (
    r"(?:密[码碼钥鑰]|秘[钥鑰]|私[钥鑰]|金鑰|口令|令牌|[验驗][证證][码碼]|安全[码碼]"
    r"|パスワード|パスフレーズ|暗証番号|秘密鍵|(?:API|アクセス)キー|シークレット(?:キー)?|トークン"
    r"|비밀 ?번호|패스워드|암호|(?:API|비밀|액세스) ?키|토큰"
    r"|парол[ья]|токен|(?:секретный|api)[ -]ключ|ключ (?:api|доступа)"
    r"|كلمة (?:ال)?(?:مرور|سر)|الرقم السري|رمز عبور|گذرواژه|پاس ?ورڈ|סיסמה|पासवर्ड|পাসও(?:\u09df|\u09af\u09bc)ার্ড|รหัสผ่าน"
    r"|(?<![^\W_])(?:contrase[ñn]a|clave (?:secreta|de acceso|(?:de )?api)|senha|palavra-passe|chave (?:de )?api"
    r"|mot de passe|clé (?:secrète|(?:d')?api)|api-schlüssel|kata sandi|mật khẩu|[şs]ifre|parola|hasło|wachtwoord)"
    r"|passwort|kennwort)"
)
_SECRET_KEY = re.compile(rf"(?:{_NAME}|{_FOREIGN_NAME}|(?<![a-z])(?:pin|pwd|ssn))$", re.I)
_BY_FORM = re.compile(
    rf"(?<![{_LATIN_WORD}])(?:(?:sk|pk|rk)[-_][\w-]{{16,}}|(?:gh[pousr]|github_pat|hf|npm|gsk)_\w{{16,}}"
    r"|(?:glpat|xox[a-z]|xai)-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$)",
    re.S | re.A,
)
_BEFORE_A_HOST = re.compile(
    # A password in a URL is often not escaped, so it can hold `@` or `/`. Digits before a slash are a port.
    r"(?<=://)(?:[^\s/:\"']{0,100}:(?:[^\s/\"']{1,200}|(?![\d${]|/)[^\s@\"']{1,100})|[\w-]{20,200})(?=@)"
    r"|(?<![\w-])[\w-]{1,64}:[^\s\"']{1,200}(?=@(?:tcp|unix)\()|(?<=:thin:)\w{1,64}/[^\s@]{1,200}(?=@)",
    re.S | re.A,
)
_IN_A_QUERY = re.compile(r"([?&](?:(?:pass|pwd|sig|(?:x-amz-|x-goog-)?signature)=|key=(?=[\w-]{20})))[^\s\"'&#]+", re.I)
_WIDE_STOPS = "，。；、،؛"
_LABELLED = re.compile(
    rf"""((?:{_NAME}\\?["']?\s{{0,3}}[:=]|--{_NAME}\s|pass(?:word|phrase) is )\s{{0,3}})"""
    rf"""(?:(?:Bearer|Basic|Token) )?(\\?"[^"]+"|'[^']+'|[^\s"',;&{_WIDE_STOPS}]+)"""
    rf"""|((?<![{_LATIN_WORD}])Bearer )(?a:[\w.~+/=-]){{8,}}""",
    re.I,
)
_SPACE = r"[\s\u200e\u200f]{0,3}"
_IS = r"(?:就?是|[为為]|[改设設][为為成]|は|[은는]|\s(?:es|é|est|ist|lautet|è|adalah|là|это|هي|هو|[—–-])\s|คือ)"
_UNSPACED = "\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af"  # Scripts whose next word may follow without a space.
# Messages have these labels too, as in "密码：不能为空", so what follows one is judged by `_is_secret`.
_LABELLED_IN_PROSE = re.compile(
    rf"""(?P<label>(?:(?P<foreign>{_FOREIGN_NAME})|{_NAME}|api key|(?<![a-z])(?:pin[码碼]?|pwd))"""
    rf"""(?:\\?["']|[*”」】]{{1,2}})?(?:{_SPACE}(?P<verb>{_IS}))?{_SPACE}(?P<sign>[:=：＝])?{_SPACE})"""
    r"""(?:(?:Bearer|Basic|Token) )?(?:(?P<quoted>\\?"[^"]{1,200}"|'[^']{1,200}'|[“「『«][^”」』»]{1,200}[”」』»])"""
    rf"""|(?P<bare>[^\s"',;&（）！？：{_WIDE_STOPS}{_UNSPACED}]{{1,200}}))""",
    re.I,
)
# The patterns above are slow, so each is tried only where one of these finds a part of its label in the folded text.
_MAY_BE_LABELLED = re.compile(r"pass|secret|key|token|author|credent|cook|cv[vc]|bearer")
_MAY_BE_FOREIGN = re.compile(r"senha|contrase|clave|chave|passe|wort|woord|sandi|sifre|parola")
_FOREIGN_LETTER = re.compile(r"[^\x00-\x7f\W]")
SHORT_ID = re.compile(r"[A-Za-z0-9_.-]{1,12}")
"""It has no label, and is shorter than any secret that is known by its form."""
_EXPRESSION = re.compile(r"[A-Za-z_][\w.]*[(\[]|(?:None|null|str|string)\b")
_NO_VALUE = re.compile(
    r"[$<{%*(\[]\D*$|\W+$|\d{1,3}(?:[-~]\d\d)?\W*$|(?:true|false|undefined|required|inv[aá]lid|incorre|obligat|obrigat"
    r"|requ[ei]|ungültig|falsch|erforderlich|errat|salah|geçersiz|nieprawid)[^\W\d]*\W*$|(?:self|this|req|user)\.",
    re.I,
)
_PASSWORD_LIKE = re.compile(r"(?=.*\d)(?!(?i:sha|md5|aes|rsa|base64))[A-Za-z0-9][\w@#$%^*!]{5,}\.?", re.A)
_DIGIT_OR_SYMBOL = re.compile(r"\d|\w[@#$%^*]|[^\W\d]![^\W\d]")

_GAP = "[ \u00a0\u2009\u202f\u3000\u2010-\u2013\uff0d-]"
_DIGIT_RUN = re.compile(
    rf"(?=\d)(?<![{_LATIN_WORD}\d])(?<![\x00-\x7f][.-])(?<!^[.-])\d{{4}}(?:{_GAP}?\d){{9,80}}"
    rf"(?![{_LATIN_WORD}\d]|-[{_LATIN_WORD}]|\.\d)"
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


def is_secret_name(name: str) -> bool:
    return _ends_a_secrets_name(name[-40:])


@lru_cache(maxsize=512)
def _ends_a_secrets_name(end: str) -> bool:
    return bool(_SECRET_KEY.search(end))


def redact(text: str, *, keeps_code: bool = False) -> str:
    """With `keeps_code`, `token = next(tokens)` stays."""
    if SHORT_ID.fullmatch(text):
        return text
    return redact_words(without_passwords(text, REDACTED), keeps_code=keeps_code)


def redact_words(text: str, *, keeps_code: bool = False) -> str:
    """All but the passwords of commands, which cannot be told once a text's lines have been joined."""

    def blank(found: re.Match[str]) -> str:
        is_code = keeps_code and found[2] and _EXPRESSION.match(found[2])
        return found[0] if is_code else (found[1] or found[3]) + REDACTED

    text = _BY_FORM.sub(REDACTED, _BEFORE_A_HOST.sub(REDACTED, text) if "@" in text else text)
    if "?" in text:
        text = _IN_A_QUERY.sub(rf"\1{REDACTED}", text)
    folded = text.casefold()
    if has_a_label := bool(_MAY_BE_LABELLED.search(folded)):
        text = _LABELLED.sub(blank, text)
    has_a_label = has_a_label or "pin" in folded or "pwd" in folded
    is_foreign = not text.isascii() and (has_a_label or _FOREIGN_LETTER.search(text))
    return _without_cards(_redact_prose(text) if is_foreign or _MAY_BE_FOREIGN.search(folded) else text)


def _redact_prose(text: str) -> str:
    pieces, done, at = [], 0, 0
    while found := _LABELLED_IN_PROSE.search(text, at):
        at = found.end("label")  # A harmless value may itself be the next label.
        if _is_secret(found):
            pieces += [text[done:at], REDACTED]
            done = at = found.end()
    return "".join([*pieces, text[done:]])


def _is_secret(found: re.Match[str]) -> bool:
    """The weaker the label, the more its value must look like a secret."""
    label, value = found["label"], found["bare"] or found["quoted"]
    if not found["foreign"] and label.isascii() and not found["verb"]:
        return False  # Plain English, which has been judged.
    if found["quoted"]:
        return bool(found["sign"] or found["verb"])
    if _EXPRESSION.match(value) or _NO_VALUE.match(value):
        return False
    if found["sign"]:
        return _looks_secret(value, shortest_word=4)
    if found["verb"]:  # In a spaced script, the verb is often followed by a plain word such as "incorrecta".
        return _looks_secret(value, shortest_word=6 if re.search(f"[{_UNSPACED}]", found["verb"]) else None)
    stands_apart = label[-1].isspace() or bool(re.search(f"[{_UNSPACED}]", label))
    return bool(found["foreign"]) and stands_apart and bool(_PASSWORD_LIKE.fullmatch(value))


def _looks_secret(value: str, shortest_word: int | None) -> bool:
    is_word = shortest_word is not None and value.isascii() and len(value) >= shortest_word
    return is_word or bool(_DIGIT_OR_SYMBOL.search(value))


def _without_cards(text: str) -> str:
    pieces, done = [], 0
    for run in _DIGIT_RUN.finditer(text):
        for start, end in _cards_in(run):
            pieces += [text[done:start], REDACTED]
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
