"""The envelope of a code and a message, as most Chinese APIs send it: `{"errcode": 40001, "errmsg": …}`."""

import re
from typing import Any

from injectors.results.json_value import Fields, first_text, normalised, number
from injectors.results.signs import EDGE, Verdict
from injectors.text import languages

# The most exact first: a payment's `return_code` is about the transport, and its `result_code` about the payment.
_CODE_KEYS = (
    "subcode", "errcode", "resultcode", "retcode", "respcode", "rspcode", "bizcode", "infocode", "errorcode", "errno",
    "ret", "returncode", "code",
)  # fmt: skip
_MESSAGE_KEYS = (
    "submsg", "errcodedes", "errmsg", "errormsg", "resultmsg", "retmsg", "respmsg", "rspmsg", "returnmsg", "msg",
    "errormessage", "message", "info", "reason",
)  # fmt: skip
_PAYLOAD_KEYS = ("data", "result")
_OWN_KEYS = {
    *_CODE_KEYS, *_MESSAGE_KEYS, *_PAYLOAD_KEYS, "status", "success", "requestid", "traceid", "logid", "timestamp",
    "time", "details", "sign", "hostid", "recommend",
}  # fmt: skip
_PLAIN_SUCCESS = (0, 200)
_OTHER_SUCCESS = (10000, 20000)  # Some APIs' success, and others' error.
_FAILING_CODE = re.compile(r"fail|err|invalid|denied|not_?(?:found|exist|enough)|forbidden|unauthori|illegal", re.I)
_TROUBLE = re.compile(languages.TROUBLE, re.I)
_SUCCESS = re.compile(languages.SUCCESS, re.I)
_NO_TROUBLE = re.compile(r"\b(?:no|0|without) (?:error|fail)|[无没]有?(?:错误|异常)|失败\D?0", re.I)


def by_api_code(fields: Fields) -> Verdict | None:
    """`output` is left for the caller to fill."""
    if isinstance(base := fields.get("baseresp"), dict):  # The envelope is a member, beside the payload.
        inner = normalised(base)
        fields = {"retcode": inner.get("statuscode"), "msg": inner.get("statusmsg"), **inner}
    is_envelope = fields.keys() <= _OWN_KEYS
    if not (codes := _codes(fields, is_envelope)):
        return None
    message = first_text(fields, _MESSAGE_KEYS)
    head = _NO_TROUBLE.sub("", message[:EDGE])
    troubled, cheerful = bool(_TROUBLE.search(head)), bool(_SUCCESS.search(head))
    for key, code in codes:
        if _fails(key, code, fields, troubled, cheerful):
            label = f"code {code}" if number(code) is not None else str(code)
            return Verdict("failed", label[:60], "" if message.lower() in languages.SUCCESS_STATUS else message)
    passes = all(_passes(code) or (cheerful and is_envelope) for _, code in codes)
    return Verdict("returned" if troubled else "ok") if passes else None


def _codes(fields: Fields, is_envelope: bool) -> list[tuple[str, Any]]:
    stated = (key for key in _CODE_KEYS if type(fields.get(key)) in (int, str) and fields[key] != "")
    return [(key, fields[key]) for key in stated if _is_the_calls(key, fields, is_envelope)]


def _is_the_calls(key: str, fields: Fields, is_envelope: bool) -> bool:
    """A record can have a `code` or an `error_code` of its own."""
    if key == "code":
        return ("msg" in fields and "id" not in fields) or (is_envelope and len(fields) > 1) or fields == {"code": -1}
    has_message = not fields.keys().isdisjoint(_MESSAGE_KEYS)
    return "id" not in fields and (is_envelope or has_message or key in ("errcode", "resultcode", "retcode"))


def _passes(code: Any) -> bool:
    return number(code) in _PLAIN_SUCCESS or str(code).lower() in languages.SUCCESS_STATUS


def _fails(key: str, code: Any, fields: Fields, troubled: bool, cheerful: bool) -> bool:
    if _passes(code):
        return False
    if (value := number(code)) is None:
        return bool(_FAILING_CODE.search(code[:EDGE])) or (troubled and not cheerful)
    if value < 0 or (troubled and not cheerful):
        return True
    if cheerful or value in _OTHER_SUCCESS or 200 < value < 300:
        return False
    if key != "code":
        return True
    # A bare `code` may be one that was sent by text message, and for some APIs 1 is a success.
    return not any(fields.get(each) for each in _PAYLOAD_KEYS) and ("msg" in fields or "data" in fields)
