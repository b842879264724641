"""The wire formats. A dialect owns every field name and path of its format, and does no I/O."""

from proxy.dialects.base import Dialect
from proxy.dialects.chat import Chat
from proxy.dialects.gemini import Gemini
from proxy.dialects.messages import Messages
from proxy.dialects.responses import Responses

CHAT, RESPONSES, MESSAGES, GEMINI = Chat(), Responses(), Messages(), Gemini()
DIALECTS: tuple[Dialect, ...] = (CHAT, RESPONSES, MESSAGES, GEMINI)
