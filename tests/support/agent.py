"""A plain client in any dialect, which keeps its history as an app would."""

import copy
import json

import pytest

from proxy.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from proxy.simulator.replies import Say, ToolUse
from tests.support.provider import StrictProvider

DIALECTS = ("chat", "responses", "messages", "gemini")
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "gemini": "/v1beta/models/any-model:generateContent",
}
_READERS = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES, "gemini": GEMINI}

everywhere = pytest.mark.parametrize("dialect", DIALECTS)
streamed_and_not = pytest.mark.parametrize("stream", [False, True])
SCHEMA = {"type": "object", "properties": {}}


def tool_definition(dialect, name):
    return {
        "chat": {"type": "function", "function": {"name": name, "parameters": SCHEMA}},
        "responses": {"type": "function", "name": name, "parameters": SCHEMA},
        "messages": {"name": name, "input_schema": SCHEMA},
        "gemini": {"functionDeclarations": [{"name": name, "parametersJsonSchema": SCHEMA}]},
    }[dialect]


def as_gemini(item):
    """Tests may write a plain message, whatever the dialect."""
    if "content" not in item:
        return item
    content = item["content"]
    parts = (
        content
        if isinstance(content, list)
        else [{"text": content if isinstance(content, str) else json.dumps(content)}]
    )
    parts = [{key: value for key, value in part.items() if key != "type"} for part in parts]
    return {"role": "model" if item["role"] == "assistant" else "user", "parts": parts}


def function_response(call, result):
    named = {"id": call.given_id} if call.given_id else {}
    response = result if isinstance(result, dict) else {"output": result}
    return {"functionResponse": named | {"name": call.name, "response": response}}


class Agent:
    """`world` has `http` and `provider`. Other keywords become fields of every request."""

    def __init__(self, world, dialect, id=None, system="Be useful.", tools=("read", "bash"), headers=None, **fields):
        self.world, self.dialect, self.system, self.tools = world, dialect, system, tools
        self.headers = ({"x-conversation-id": id} if id else {}) | (headers or {})
        self.fields = {"model": "any-model", **fields}
        self.history = []
        self.calls = []
        self.response = None
        self.reply = None

    def fork(self, **changes):
        twin = copy.copy(self)
        twin.history, twin.headers, twin.fields = copy.deepcopy((self.history, self.headers, self.fields))
        vars(twin).update(changes)
        return twin

    def user(self, content):
        item = {"role": "user", "content": content}
        self.history.append(as_gemini(item) if self.dialect == "gemini" else item)
        return self

    def results(self, *texts):
        """Answer the calls of the last reply."""
        pairs = list(zip(self.calls, texts, strict=True))
        if self.dialect == "messages":
            self.user([{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in pairs])
        elif self.dialect == "gemini":
            self.user([function_response(call, text) for call, text in pairs])
        elif self.dialect == "responses":
            self.history += [{"type": "function_call_output", "call_id": c.id, "output": text} for c, text in pairs]
        else:
            self.history += [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in pairs]
        return self

    @property
    def reader(self):
        return _READERS[self.dialect]

    @property
    def path(self):
        if self.dialect != "gemini":
            return PATHS[self.dialect]
        verb = "streamGenerateContent?alt=sse" if self.fields.get("stream") else "generateContent"
        return f"/v1beta/models/{self.fields['model']}:{verb}"

    def body(self):
        body = dict(self.fields)
        if self.tools:
            body["tools"] = [tool_definition(self.dialect, name) for name in self.tools]
        if self.dialect == "gemini":
            system = {"systemInstruction": {"parts": [{"text": self.system}]}} if self.system else {}
            body = {name: value for name, value in body.items() if name not in ("model", "stream")}
            return body | system | {"contents": list(map(as_gemini, self.history))}
        if self.dialect == "chat":
            system = [{"role": "system", "content": self.system}] if self.system else []
            return body | {"messages": system + self.history}
        system = {"system" if self.dialect == "messages" else "instructions": self.system} if self.system else {}
        return body | system | {"messages" if self.dialect == "messages" else "input": self.history}

    async def send(self, *says, keep=True, headers=None, path=None):
        """Send the history. The model gives `says`, one for each round, and the reply is kept unless told otherwise."""
        script = [Say(say) if isinstance(say, str) else say for say in says or ["Done."]]
        self.world.provider.script = lambda seen: script.pop(0) if len(script) > 1 else script[0]
        self.response = response = await self.world.http.post(
            path or self.path, content=json.dumps(self.body()), headers=self.headers | (headers or {})
        )
        if response.status_code == 200:
            self.reply = self._assemble(response)
            if keep:
                self.keep(self.reply)
        return response

    def as_sent_directly(self, provider=None):
        """What a provider would see of the next request without the proxy."""
        provider = provider or StrictProvider()
        provider.answer(self.path, self.headers, json.dumps(self.body()).encode())
        return provider.seen[-1]

    def keep(self, reply):
        reader = _READERS[self.dialect]
        items = reader.reply_items(reply)
        self.history += items
        self.calls = [part for item in items for part in reader.parse_item(item).parts if part.kind == "call"]

    async def step(self, name="read", arguments=None, result="ok", **say):
        """One request, whose reply is one call, which is then answered."""
        arguments = {"n": len(self.history)} if arguments is None else arguments
        response = await self.send(Say(calls=[ToolUse(name, arguments, say.pop("call_id", None))], **say))
        assert response.status_code == 200, response.text
        self.results(result)
        return response

    @property
    def id(self):
        return self.response.headers["x-agentbar-conversation"]

    @property
    def thread(self):
        return self.response.headers["x-agentbar-thread"]

    @property
    def result(self):
        return self.response.headers["x-agentbar-result"]

    async def state(self):
        return await self.world.get(f"conversations/{self.id}", thread=self.thread)

    async def counts(self):
        return {name: tally["calls"] for name, tally in (await self.state())["tools"].items()}

    def _assemble(self, response):
        if "event-stream" not in response.headers["content-type"]:
            return _READERS[self.dialect].read_reply(response.content)
        return _READERS[self.dialect].reply_in_stream(response.content)
