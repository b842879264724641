"""A call that the user or a policy turned down, or that was cancelled before it ran."""

import re

from injectors.clients import Phrases
from injectors.signs import EDGE, Verdict

_MAX_WORDS = 2000
_LEAD = re.compile(r"(?:\s|<(?:tool_use_error|error|system)>|error:|\[){0,6}", re.I)
_CALL = r"(?:the |this |your )?(?:(?:tool|function|command|call|use|execution|action|operation|edit) ){1,3}"
_WHO = r"(?:the |an? |your )?(?:\w+ )?(?:user|operator|human|policy|hook|guardrail)\b"
_DECLINED = re.compile(
    r"(?:blocked: )?(?:the )?user (?:has )?(?:(?:denied|rejected|declined|refused|cancell?ed|did not (?:approve|allow))"
    r"(?:[.:!]|\Z| (?:the |this |your )?(?:permission|tool|call|command|operation|action|edit|change|execution|request"
    r"|approval|to (?:run|execute|allow|approve)))|(?:doesn't|does not) want to (?:proceed|take this action))"
    rf"|(?:{_CALL}|\w+ command |patch |permission )?(?:was |has been )?"
    rf"(?:denied|rejected|declined|blocked|cancell?ed|aborted|not approved) by {_WHO}(?! (?:on|at) \w* ?\d| team\b)"
    r"|(?:the )?tool (?:call|execution|use) was (?:denied|rejected|not approved)"
    r"|用户(?:已)?(?:拒绝|取消)了?(?:[。\uff1a:]|\Z|此|该|本次|执行|操作|工具|授权)|ユーザー(?:が|により"
    r"|によって).{0,20}拒否",
    re.I,
)
_CANCELLED = re.compile(
    r"sibling tool call errored|cancell?ed: parallel tool call"
    rf"|(?:{_CALL})?(?:was )?(?:skipped|cancell?ed|not executed)"
    r":? (?:because|due to|after) (?:an? |the )?(?:previous|earlier|sibling|another) (?:tool|call)",
    re.I,
)
_USERS_WORDS = re.compile(
    r"(?:user said|user.s reason|(?:following|user|with) feedback|user's feedback):\s*(?:<feedback>)?(.*?)"
    r"(?:</\w+>|<system|\Z)",
    re.I | re.S,
)


def by_refusal(text: str, phrases: Phrases, trusts_forms: bool) -> Verdict | None:
    head = text[:EDGE]
    start = lead.end() if (lead := _LEAD.match(head)) else 0

    def opens_with(clients_form: re.Pattern[str], usual_form: re.Pattern[str]) -> object:
        by_client = clients_form.match(text) or (start and clients_form.match(text, start))
        return by_client or (trusts_forms and usual_form.match(head[start:]))

    if opens_with(phrases.cancelled_openings, _CANCELLED):
        return Verdict("declined", "cancelled", output=text)
    if opens_with(phrases.declined_openings, _DECLINED):
        words = _USERS_WORDS.search(text[:_MAX_WORDS])
        return Verdict("declined", "", words[1].strip() if words else "", text)
    return None
