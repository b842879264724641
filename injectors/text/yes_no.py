"""Reads a yes or a no, in whatever form a model, a tool or an app gives it."""

# ruff: noqa: RUF001

import re
from typing import Any

_MAX_CHARS = 40
_YES = (
    "true|yes|y|yeah|yep|ok|okay|sure|confirm|confirmed|approve|approved|agree|agreed|accepted|granted|go ahead"
    "|是|是的|好|好的|对|對|可以|确认|確認|同意|批准|はい|네|예|sí|si|sim|oui|ja|sì|да|نعم|हाँ|evet|ya|có"
)
_NO = (
    "false|no|n|nope|nah|never|not yet|not now|do not|don t|no thanks|no thank you|unconfirmed|not confirmed"
    "|not approved|deny|denied|decline|declined|reject|rejected|refuse|refused|disagree"
    "|否|不|不是|不要|不用|不行|不了|不同意|不确认|未确认|拒绝|拒絕|驳回|いいえ|아니요|아니오|아니"
    "|não|nao|non|nein|nee|nej|nie|нет|لا|नहीं|hayır|tidak|không"
)
_COURTESY = "please|thanks|thank you|sorry|really|谢谢|gracias|merci|danke|obrigado|спасибо"
_MEANINGS = dict.fromkeys(_YES.split("|"), True) | dict.fromkeys(_NO.split("|"), False)
_CLAUSE_END = re.compile(r"[.,;!。，、！]")
_SPACING = re.compile(r"[\s_'\"’-]+")
# Words that only tell the model to go on, and the letter or number of a choice that it offered.
_ASSENT = re.compile(
    r"(?:\W*+(?:(?:y|yes|yep|yeah|yup|ok|okay|k|sure|please|pls|plz|thanks|thank you|continue|proceed|resume|next"
    r"|go (?:on|ahead|for it)|go|carry on|keep going|do (?:it|that|so)|(?:looks|sounds) good|lgtm|good|great|fine"
    r"|let['’]?s|with|option|number|both|all|of them|the|first|second|third|last|one"
    r"|right|correct|agreed|approved|confirm(?:ed)?|and|then|now|s[i\u00ed]|oui|ja|sim|weiter|contin[u\u00fa][ae]r?z?"
    r"|да|продолжай(?:те)?|хорошо|네|계속(?:해\w{0,3})?|[a-d]|\d)\b"
    r"|请?继续吧?|好的?|是的?|可以|行|对|嗯|确认|谢谢|はい|続けて(?:ください)?|お願いします))++\W*",
    re.I,
)
_ASSENT_CHARS = 60


def answer_in(value: Any) -> bool | None:
    """True for a yes, False for a no, and None for anything else, such as "no longer needed"."""
    if isinstance(value, bool):
        return value
    if not isinstance(value, str) or len(value) > _MAX_CHARS:
        return None
    clauses = {_SPACING.sub(" ", clause).strip() for clause in _CLAUSE_END.split(value.lower())}
    meanings = {_MEANINGS.get(clause) for clause in clauses.difference(_COURTESY.split("|"), [""])}
    return meanings.pop() if len(meanings) == 1 else None


def says_something(text: str) -> bool:
    """The words are more than "yes" or "continue"."""
    return len(text) > _ASSENT_CHARS or not _ASSENT.fullmatch(text)
