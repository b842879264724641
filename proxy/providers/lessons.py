"""What an upstream's refusals have taught us, for one tenant, upstream and model, for an hour."""

import re

from proxy.lru import Lru

INLINE = "inline"
_REFUSED = (400, 422)
_TEMPLATE_RAISED = (500, 502)  # What llama.cpp, and a gateway in front of it, answer when a chat template refuses.
_SECONDS = 3600
_MAX_ENTRIES = 4096
_ROLE_ORDER = re.compile(
    r"roles? (?:must|should|order)|alternat|(?:unexpected|expected last|invalid|unsupported) (?:message )?role"
    r"|message[_ ]order|roles are supported"
    r"|role.{0,40}(?:after|follow)|(?:after|follow).{0,40}role|system message must|consecutive|successive"
    r"|cannot be provided in the same turn",
    re.I,
)
_ABOUT_ROLES = re.compile(r"\broles?\b|system message", re.I)
_BINDING = "bound to a different conversation"

Subject = tuple[str, str, str]


def may_be_refusal(status: int) -> bool:
    return status in _REFUSED or status in _TEMPLATE_RAISED


def is_refusal(status: int, complaint: str) -> bool:
    """The upstream has turned the request down for what it holds. Any other failure is the client's to retry."""
    if status in _TEMPLATE_RAISED:
        return bool(_ABOUT_ROLES.search(complaint) and _ROLE_ORDER.search(complaint))
    return status in _REFUSED


def is_binding_error(complaint: str) -> bool:
    return _BINDING in complaint


class Lessons:
    def __init__(self) -> None:
        self._learned: Lru[Subject, dict[str, float]] = Lru(_MAX_ENTRIES)

    def about(self, subject: Subject, now: float) -> frozenset[str]:
        """`INLINE`, and the names of fields to leave out."""
        return frozenset(lesson for lesson, until in (self._learned.get(subject) or {}).items() if until > now)

    def learn(self, subject: Subject, complaint: str, added_fields: list[str], now: float) -> list[str]:
        """Learns from a refusal of our request, once the upstream has accepted the client's own."""
        complaint = complaint.replace("include_usage", "stream_options")
        lessons = [field for field in added_fields if field in complaint]
        if not lessons and _ROLE_ORDER.search(complaint):
            lessons = [INLINE]
        if lessons:
            self._learned.put(subject, (self._learned.get(subject) or {}) | dict.fromkeys(lessons, now + _SECONDS))
        return lessons
