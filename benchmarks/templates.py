"""Renders what the proxy sends upstream with real chat templates. See docs/benchmarks.md."""

import argparse
import asyncio
import copy
import json
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from benchmarks.histories import history, tool
from injectors.block import CLOSE, OPEN
from proxy.config.tenant import TenantSettings
from proxy.replay.rig import Rig
from proxy.replay.steps import Step
from proxy.simulator.replies import Say, ToolUse
from proxy.wire.slices import Json

# A model's name as a client gives it, and its template's file.
MODELS = {
    "Qwen/Qwen3-0.6B": "Qwen-Qwen3-0.6B",
    "Qwen/Qwen3.5-4B": "Qwen3.5-4B",
    "zai-org/GLM-4.6": "GLM-4.6",
    "zai-org/GLM-4.7-Flash": "GLM-4.7-Flash",
    "deepseek-ai/DeepSeek-V3.2": "deepseek-ai-DeepSeek-V3.2",
    "deepseek-ai/DeepSeek-V4": "deepseek-ai-DeepSeek-V4",
    "MiniMaxAI/MiniMax-M2": "MiniMax-M2",
    "MiniMaxAI/MiniMax-M3": "MiniMax-M3",
    "google/gemma-4-31B-it": "google-gemma-4-31B-it",
    "mistralai/Ministral-3-14B-Reasoning-2512": "mistralai-Ministral-3-14B-Reasoning-2512",
    "mistralai/Mistral-Small-3.2-24B-Instruct-2506": "Mistral-Small-3.2-24B-Instruct-2506",
    "mistralai/Mistral-Nemo-Instruct-2407": "mistralai-Mistral-Nemo-Instruct-2407",
    "openai/gpt-oss-120b": "openai-gpt-oss-120b",
}
_TOOLS = [tool("read_file", "Read a file", path={"type": "string", "description": "Where it is"})]
_PLAIN_TAIL = {"role": "user", "content": f"{OPEN}\ntools: read_file 1\n{CLOSE}"}
_THOUGHT = "THOUGHT-"


class Verdict(NamedTuple):
    errors: int
    lost: int
    """Thoughts that the client's own request would have shown the model, and this one did not."""
    unseen: int
    """Requests whose newest block is not in the prompt."""

    def __str__(self) -> str:
        faults = (f"raises on {self.errors}", f"loses {self.lost} thoughts", f"hides {self.unseen} blocks")
        return ", ".join(fault for fault, number in zip(faults, self, strict=True) if number) or "ok"


def conversation(model: str) -> list[Step]:
    """Seven steps of a tool loop with a failure in it, an answer, a second request, and three steps more."""
    results = {2: "FileNotFoundError: no such file"}
    calls = [("read_file", {"path": f"src/{n}.py"}, results.get(n, f"x = {n}")) for n in range(10)]
    messages = history("You are a coding agent.", "Fix the date parser.", calls)
    messages[16:16] = [{"role": "assistant", "content": "Fixed."}, {"role": "user", "content": "Now the time parser."}]
    messages.append({"role": "assistant", "content": "Fixed too."})
    steps = []
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            made = [ToolUse(**call["function"], id=call["id"]) for call in message.get("tool_calls", [])]
            say = Say(message["content"], made, f"{_THOUGHT}{index}.")
            if "Reasoning" in model:  # Mistral's API carries it as a part of the content.
                thought = {"type": "thinking", "thinking": say.thinking}
                message["content"] = [thought, {"type": "text", "text": say.text}] if say.text else [thought]
            else:
                message["reasoning_content"] = say.thinking
            body = {"model": model, "messages": messages[:index], "tools": _TOOLS}
            steps.append(Step("/v1/chat/completions", {}, body, say))
    return steps


async def rewritten(steps: list[Step]) -> list[list[Json]]:
    rig, sent = Rig(TenantSettings(refresh="always")), []
    for step in steps:
        assert (await rig.send(step)).status == 200
        sent.append(rig.provider.seen[-1].items)
    await rig.close()
    return sent


def load(file: Path) -> Template:
    """With what `transformers` gives a chat template."""

    def raise_exception(message: str) -> NoReturn:
        raise TemplateError(message)

    def tojson(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters |= {"tojson": tojson, "from_json": json.loads}
    names: dict[str, Callable[..., Any]] = {"raise_exception": raise_exception, "strftime_now": datetime.now().strftime}
    return jinja.from_string(file.read_text(encoding="utf-8"), names)


def render(template: Template, messages: list[Json]) -> str:
    """As a server does: arguments become objects, and reasoning goes under the name that gpt-oss reads too."""
    messages = copy.deepcopy(messages)
    for message in messages:
        if "reasoning_content" in message:
            message["thinking"] = message["reasoning_content"]
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    switches = {"add_generation_prompt": True, "enable_thinking": True, "thinking": True}
    return template.render(messages=messages, tools=_TOOLS, bos_token="<s>", eos_token="</s>", **switches)


def judge(template: Template, own: list[str], requests: list[list[Json]]) -> Verdict:
    errors = lost = unseen = 0
    for before, messages in zip(own, requests, strict=True):
        try:
            prompt = render(template, messages)
        except TemplateError:
            errors += 1
            continue
        lost += len(_thoughts(before) - _thoughts(prompt))
        unseen += not 0 < json.dumps(messages).count(OPEN) <= prompt.count(OPEN)
    return Verdict(errors, lost, unseen)


def _thoughts(prompt: str) -> set[str]:
    return {rest.partition(".")[0] for rest in prompt.split(_THOUGHT)[1:]}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.templates", description=__doc__)
    parser.add_argument("folder", type=Path, help="the templates folder that local_model.sh makes")
    folder = parser.parse_args().folder
    if missing := [name for name in MODELS.values() if not (folder / f"{name}.jinja").is_file()]:
        raise SystemExit(f"{folder} lacks {missing[0]}.jinja; benchmarks/local_model.sh fetches the templates")
    print("| Model | Requests | Thoughts shown without the proxy | Through the proxy | A plain user message |")
    print("|---|--:|--:|---|---|")
    failed, plain_fails = [], False
    for model, name in MODELS.items():
        template, steps = load(folder / f"{name}.jinja"), conversation(model)
        own = [render(template, step.body["messages"]) for step in steps]
        ours = judge(template, own, asyncio.run(rewritten(steps)))
        plain = judge(template, own, [[*step.body["messages"], _PLAIN_TAIL] for step in steps])
        print(f"| {model} | {len(steps)} | {sum(len(_thoughts(prompt)) for prompt in own)} | {ours} | {plain} |")
        failed += [model] * any(ours)
        plain_fails |= any(plain)
    if failed:
        raise SystemExit(f"FAILED: {', '.join(failed)}")
    if not plain_fails:
        raise SystemExit("FAILED: a plain user message harmed no template, so the check shows nothing")


if __name__ == "__main__":
    main()
