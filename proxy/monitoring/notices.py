"""What a webhook says, and how it is signed."""

import base64
import hmac
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from injectors.base import Alert
from injectors.text import iso_time, safe_name
from proxy.config.webhook import EventName, Webhook, signing_keys
from proxy.ledger.records import new_id


class Subject(NamedTuple):
    """The request that a notice is about."""

    tenant: str
    conversation: str
    thread: str
    step: int
    model: str
    mode: str


class Notice(NamedTuple):
    id: str
    """The same at every try, so that a receiver can tell a repeat."""
    event: EventName
    at: float
    subject: Subject
    details: dict[str, Any]

    def body(self) -> bytes:
        data = self.subject._asdict() | self.details
        return orjson.dumps({"type": self.event, "timestamp": iso_time(self.at), "data": data})


def of_alert(subject: Subject, alert: Alert, now: float) -> Notice:
    tool = alert.tool and safe_name(alert.tool)
    details = {"kind": alert.kind, "tool": tool, "count": alert.count, "rule": alert.rule or None}
    return Notice(_message_id(), "alert", now, subject, details)


def of_budget(subject: Subject, budget: dict[str, Any], spent: dict[str, Any], now: float) -> Notice:
    return Notice(_message_id(), "budget", now, subject, {"budget": budget, "spent": spent})


def of_refusals(subject: Subject, rules: list[str], tools: Iterable[str], now: float) -> Notice:
    """`rules` has one entry for each call that was refused."""
    details = {"count": len(rules), "rules": sorted(set(rules)), "tools": sorted(set(map(safe_name, tools)))}
    return Notice(_message_id(), "refused", now, subject, details)


def headers_for(hook: Webhook, message_id: str, body: bytes, sent_at: int) -> dict[str, str]:
    """As standardwebhooks.com specifies them."""
    headers = {"content-type": "application/json", "webhook-id": message_id, "webhook-timestamp": str(sent_at)}
    if hook.secret:
        signed = f"{message_id}.{sent_at}.".encode() + body
        digests = (hmac.digest(key, signed, "sha256") for key in signing_keys(hook.secret))
        headers["webhook-signature"] = " ".join(f"v1,{base64.b64encode(each).decode()}" for each in digests)
    return headers


def _message_id() -> str:
    return f"msg_{new_id(12)}"
