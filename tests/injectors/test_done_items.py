import json

import pytest

from tests.injectors.driving import after, begin, chores, lines
from tests.support.agent import everywhere

IDS = [f"INV-{number}" for number in range(101, 109)]
SENT = [("remind", {"invoice_id": each, "tone": "kind"}, "Sent.") for each in IDS]


def listing(text):
    return "list_invoices", {"page": 2}, text


@everywhere
@pytest.mark.parametrize("tools", [{}, {"remind": {"limit": 1, "per": "invoice_id"}}])
async def test_items_that_come_up_again_are_named_for_one_step(world, dialect, tools):
    agent = begin(world, dialect, tools=tools)
    assert "done" not in await after(agent, *SENT)
    block = await after(agent, listing("Overdue: INV-102, INV-300, INV-101"))
    assert block.splitlines()[1:-1] == ['remind: already done for "INV-102", "INV-101"; not yet for "INV-300"']
    assert "done" not in await after(agent, *chores(1))


async def test_only_what_stands_in_an_items_place_is_not_yet_done(world):
    paid = [("pay", {"id": number}, "Paid.") for number in range(101, 109)]
    page = json.dumps([{"id": 101, "amount": 250}, {"id": 300, "amount": 410}])
    assert lines(await after(begin(world), *paid, listing(page)), "pay") == [
        'already done for "101"; not yet for "300"'
    ]


@pytest.mark.parametrize(
    ("move", "said"),
    [
        (
            ("remind", {"invoice_id": "INV-300"}, "Error: no address"),
            'already done for "INV-101"; not yet for "INV-300"',
        ),
        (("remind", {"invoice_id": "INV-300"}, "Error: timed out"), 'already done for "INV-101"'),
        (
            ("write_off", {"invoice_id": "INV-101"}, "Error: locked"),
            'already done for "INV-101"; not yet for "INV-300"',
        ),
        (("cancel", {"invoice_id": "INV-300"}, "Cancelled."), 'already done for "INV-101"'),
        (("retract", {"invoice_id": "INV-101"}, "Retracted."), None),
    ],
)
async def test_it_claims_only_what_is_known(world, move, said):
    block = await after(begin(world), *SENT, move, listing("INV-101, INV-300"))
    assert lines(block, "remind") == ([said] if said else [])


@pytest.mark.parametrize(
    "moves",
    [
        [*SENT[:3], *chores(5), listing("INV-101")],
        [*SENT, listing("INV-108, INV-1011")],
        [*[("get_invoice", {"id": each}, "Due.") for each in IDS], listing("INV-101")],
        [*[("write_file", {"path": f"{each}.py"}, "Written.") for each in IDS], listing("INV-101.py")],
    ],
)
async def test_it_is_quiet_for_a_few_items_recent_ones_lookups_and_edits(world, moves):
    assert "done" not in await after(begin(world), *moves)


async def test_claudes_user_turn_has_no_word_of_the_listing(world):
    block = await after(begin(world, agent={"model": "claude-sonnet-4-6"}), *SENT, listing("INV-101, INV-300"))
    assert lines(block, "remind") == ['already done for "INV-101"']


@pytest.mark.parametrize(
    "page",
    [
        "INV-101 due\nINV-300 due\nINV-400 disputed",
        "Due: INV-101, INV-300. On hold: INV-400",
        "Due:\n- INV-101\n- INV-300\nOn hold:\n- INV-400",
        json.dumps([{"id": f"INV-{n}", "paid": n == 400, "sum": n * 7} for n in (101, 300, 400)]),
        json.dumps([{"id": f"INV-{n}", "paid": n == 400} for n in (101, 300, 400)], indent=2),
        json.dumps({"due": ["INV-101", "INV-300"], "paid": ["INV-400"]}),
    ],
)
async def test_an_entry_that_is_set_apart_is_not_put_forward(world, page):
    block = await after(begin(world), *SENT, listing(page))
    assert lines(block, "remind") == ['already done for "INV-101"; not yet for "INV-300"']


async def test_an_item_that_the_user_named_or_a_bulk_call_had_is_not_put_forward(world):
    agent = begin(world, request="Remind everyone, but skip INV-400.")
    bulk = "remind", {"invoice_ids": ["INV-500", "INV-501"]}, "Sent."
    block = await after(agent, *SENT, bulk, listing("INV-101, INV-300, INV-400, INV-500"))
    assert lines(block, "remind") == ['already done for "INV-101"; not yet for "INV-300"']


@pytest.mark.parametrize(("key", "form"), [("token", "t-{}"), ("id", "sk-0123456789abcdef{}")])
async def test_a_secret_is_no_item(world, key, form):
    secrets = [form.format(number) for number in range(101, 109)]
    revoked = [("revoke", {key: each}, "Revoked.") for each in secrets]
    assert not lines(await after(begin(world), *revoked, listing(f"Active: {secrets[0]}")), "revoke")
