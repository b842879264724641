"""`agentbar demo`: the real proxy on a loopback port, in front of a simulated provider."""

import asyncio
import secrets
import sys
import time
from contextlib import suppress

import httpx

from injectors.block import OPEN
from proxy.accounting.totals import HOUR
from proxy.app import App
from proxy.cli.tables import print_table
from proxy.config.settings import Settings
from proxy.runtime import Runtime
from proxy.server.loopback import on_loopback
from proxy.simulator.provider import SimulatedProvider
from proxy.simulator.replies import Say
from proxy.simulator.stories import CODING, OPTIONS, RECENT, Story, earlier_stories, labels_of
from proxy.terminal import count, percent
from proxy.wire.slices import Json, write

_PATH = "/v1/chat/completions"


class _Clock:
    """It starts in the past and catches up, so that the dashboard has a day to show."""

    behind = 0

    def __call__(self) -> float:
        return time.time() - self.behind


def run(port: int) -> None:
    with suppress(KeyboardInterrupt):
        asyncio.run(_demonstrate(port))


async def _demonstrate(port: int) -> None:
    clock, token = _Clock(), secrets.token_urlsafe(12)
    provider = SimulatedProvider(clock=clock)
    async with (
        on_loopback(App(Runtime(_settings(), clock, provider), token), port, "on") as address,
        httpx.AsyncClient(base_url=address, trust_env=False) as client,
    ):
        print("A scripted agent, the real proxy and a SIMULATED provider. No model is called.")
        for hours, story in earlier_stories():
            clock.behind = hours * HOUR
            await _play(story, client, provider, clock)
        clock.behind = HOUR // 2
        for story in RECENT:
            if story.facts:
                path, headers = f"/admin/conversations/{story.id}", {"Authorization": f"Bearer {token}"}
                (await client.patch(path, json=story.facts, headers=headers)).raise_for_status()
            await _play(story, client, provider, clock)
        print(f'The user asks: "{CODING.request}". Each block is shown as the model received it.')
        clock.behind = 0
        provider.seen.clear()
        await _play(CODING, client, provider, clock, aloud=True)
        direct = SimulatedProvider()
        for body, _ in CODING.steps():
            direct.answer(_PATH, {}, write(body))
        rows = _row("direct", direct), _row("through agentbar", provider)
        print_table(("simulated cache", "input tokens", "cached", "hit rate"), rows)
        print(f"Dashboard: {address}/admin/#token={token}")
        if sys.stdout.isatty() and sys.stdin.isatty():
            print("It shows a day of simulated traffic too, and stays up until you press Ctrl-C.", flush=True)
            await asyncio.Event().wait()
        print("It has closed, since this is not a terminal.")


def _settings() -> Settings:
    defaults = {"upstream": "http://simulated", "prices": {"simulated": {"input": 3, "read": 0.3, "output": 15}}}
    tenants: Json = {"default": OPTIONS, "support": {"labels": OPTIONS["labels"]}}
    return Settings.model_validate({"store": "memory://", "defaults": defaults, "tenants": tenants})


async def _play(
    story: Story, client: httpx.AsyncClient, provider: SimulatedProvider, clock: _Clock, aloud: bool = False
) -> None:
    headers = {"X-Conversation-Id": story.id, "X-Agentbar-Labels": labels_of(story)}
    for step, (body, say) in enumerate(story.steps(), 1):
        tries = [Say(calls=[story.first_tries[step]])] if step in story.first_tries else []
        provider.script = lambda seen, tries=tries, say=say: tries.pop() if tries else say  # type: ignore[misc]
        response = await client.post(f"/t/{story.tenant}{_PATH}", json=body, headers=headers)
        response.raise_for_status()
        clock.behind -= story.pause
        if aloud:
            received = provider.seen[-1].blocks[-1].text
            reply = say.text or f"{say.calls[0].name} {say.calls[0].text}"
            result = f"(no block; X-Agentbar-Result: {response.headers['x-agentbar-result']})"
            print(f"\n{received[received.index(OPEN) :] if OPEN in received else result}")
            print(f"model: {reply if len(reply) < 110 else reply[:107] + '...'}")


def _row(name: str, provider: SimulatedProvider) -> tuple[str, ...]:
    used = [seen.tokens for seen in provider.seen if seen.tokens]
    sent, read = sum(each.input for each in used), sum(each.read for each in used)
    return name, count(sent), count(read), percent(read / sent)
