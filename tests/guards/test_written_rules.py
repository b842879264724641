"""`[[rules]]`, through the proxy."""

import json
import random

import pytest
from pydantic import ValidationError

from injectors.calls import Call
from injectors.events import ToolReturned
from injectors.facts import Facts
from injectors.guards import GUARDS, Guards
from injectors.options import StatusOptions
from injectors.tracker import Tracker
from proxy.config.tenant import TenantSettings
from tests.guards.desk import calling, got, refusals, start

TOOLS = ("Bash", "Edit", "Read", "get_order", "issue_refund", "write_todos", "mcp__shop__issue_refund")
TESTS_FIRST = {"name": "tests-first", "on": "Bash(git commit *)", "require": "checks.green"}
PASSED, FAILED = "3 passed in 0.1s", "Exit code 1\nFAILED tests/test_a.py::test_x\n1 failed, 2 passed in 0.1s"
EDIT = ("Edit", {"file_path": "a.py", "old_string": "a", "new_string": "b"})


def bash(command):
    return "Bash", {"command": command}


def on_refunds(**keys):
    return {"name": "refunds", "on": "issue_refund"} | keys


def begin(world, *rules, dialect="chat", **settings):
    return start(world(rules=rules, environment={"cwd": "/srv/app"}, **settings), dialect, tools=TOOLS)


async def refusal(agent, *calls):
    """Of the last call, if it is refused."""
    await agent.send(calling(*calls), "Very well.")
    if got(agent) == [name for name, _ in calls]:
        return None
    return "".join(refusals(agent.world.seen[-1])[-1:]) or "refused beside others"


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages", "gemini"])
async def test_a_rule_holds_as_soon_as_it_is_written(world, dialect):
    rule = {"name": "no-force-push", "on": "Bash(git push *--force*)", "otherwise": "never rewrite history"}
    agent = begin(world, rule, dialect=dialect)
    assert "no-force-push: never rewrite history" in await refusal(agent, bash("cd a && git push origin --force"))
    assert [each["rule"] for each in (await agent.state())["refused"]] == ["no-force-push"]
    assert not await refusal(agent.user("Go on"), bash("echo 'git push --force'"))


@pytest.mark.parametrize(("keys", "settings"), [({"dry_run": True}, {}), ({}, {"mode": "observe"})])
async def test_a_rule_on_trial_only_reports(world, keys, settings):
    agent = begin(world, on_refunds(**keys), **settings)
    await agent.step("issue_refund", {}, "done")
    await agent.send()
    assert [each["rule"] for each in (await agent.state())["violations"]] == ["refunds"]


@pytest.mark.parametrize(
    ("require", "result", "arguments", "goes"),
    [
        ("args.amount <= results.get_order.total", {"total": 120}, {"amount": 120}, True),
        ("args.amount <= results.get_order.total", {"total": 120}, {"amount": 121}, False),
        ("args.amount <= results.get_order.total", {"total": "120.00"}, {"amount": "90"}, True),
        ("args.amount <= results.get_order.total", {"result": {"total": 120}}, {"amount": 1}, True),
        ("args.amount <= results.get_order.total", {"total": 120}, {"amount": "1,000"}, False),
        ("args.amount <= results.get_order.total", {"total": 120}, {"amount": 1, "id": 2}, False),
        ("args.amount <= results.get_order.total", {"error": "gone", "total": 120}, {"amount": 1}, False),
        ("!(args.amount > results.get_order.total)", {"total": 120}, {}, False),
        ("!(results.get_order.refunded)", {"refunded": 0}, {}, True),
        ("!results.get_order.refunded", {"refunded": False}, {}, True),
        ("!results.get_order.refunded", {"refunded": None}, {}, True),
        ("!results.get_order.refunded", {"refunded": True}, {}, False),
        ("!results.get_order.refunded", {"total": 1}, {}, False),
        ("!results.get_order.refunded", None, {}, False),
        ("results.get_order.status != 'closed'", {"status": "open"}, {}, True),
        ("results.get_order.status != 'closed'", "no idea", {}, False),
        ("results.get_order.closed_at == `null`", {"total": 1}, {}, True),
        ("results.get_order.closed_at == `null`", None, {}, False),
        ("results.get_order.customer != slots.banned", {"customer": "a"}, {}, False),
        ("results.get_order.card == args.card", {"card": 17}, {"card": "17"}, True),
        ("results.get_order.card == args.card", {}, {}, False),
        ("contains(results.get_order.items[].sku, args.sku)", {"items": [{"sku": "a"}]}, {"sku": "a"}, True),
        ("contains(results.get_order.items[].sku, args.sku)", {"items": [{"sku": "a"}]}, {"sku": "b"}, False),
        ("results.get_order[0].open", [{"open": 1}], {}, True),
        ("results.get_order", "False", {}, False),
        ("slots.is_vip || args.amount < `10`", None, {"amount": 5}, True),
        ("slots.is_vip || args.amount < `10`", None, {"amount": 50}, False),
        ("!args.force", None, {}, True),
        ("args.currency != 'XTS'", None, {}, False),
        ("not_null(args.fee, `0`) < `5`", None, {}, True),
        ("calls.get_order == `1` && calls.issue_refund == `0`", {}, {}, True),
        ("calls.get_order", None, {}, False),
    ],
)
async def test_what_is_required_must_be_known_to_hold(world, require, result, arguments, goes):
    agent = begin(world, on_refunds(require=require, **({"same": "id"} if "results" in require else {})))
    if result is not None:
        await agent.step("get_order", {"id": 1}, result if isinstance(result, str) else json.dumps(result))
        await agent.step("Read", {"file_path": "policy.md"}, "Be kind.")
    assert (await refusal(agent, ("mcp__shop__issue_refund", {"id": 1} | arguments)) is None) == goes


@pytest.mark.parametrize(
    ("when", "arguments", "goes"),
    [
        ("args.amount > `100`", {"amount": 100}, True),
        *(("args.amount > `100`", {"amount": amount}, False) for amount in (101, "250", "$250", None, [250], True)),
        ("args.amount > `100`", {}, False),
        ("args.kind == 'cash'", {}, True),
        ("slots.tier == 'new'", {}, False),
    ],
)
async def test_a_rule_applies_unless_its_condition_is_known_to_be_false(world, when, arguments, goes):
    assert (await refusal(begin(world, on_refunds(when=when)), ("issue_refund", arguments)) is None) == goes


async def test_a_failed_lookup_takes_the_place_of_a_good_one(world):
    agent = begin(world, on_refunds(require="results.get_order.open", same="id"))
    await agent.step("get_order", {"id": 1}, '{"open": true}')
    await agent.step("get_order", {"id": 1}, "Error: timed out")
    assert "a successful call of get_order for id 1" in await refusal(agent, ("issue_refund", {"id": 1}))


async def test_slots_and_open_items_are_read(world):
    agent = begin(world, on_refunds(require="args.customer == slots.customer && !todos.open"))
    await agent.step("write_todos", {"todos": [{"content": "Ask", "status": "pending"}]}, "Updated.")
    await agent.world.admin("PATCH", "conversations/c1", json={"slots": {"customer": "ann"}})
    assert await refusal(agent, ("issue_refund", {"customer": "ann"}))
    await agent.user("Go").step("write_todos", {"todos": [{"content": "Ask", "status": "completed"}]}, "Updated.")
    assert await refusal(agent, ("issue_refund", {"customer": "bob"}))
    assert not await refusal(agent.user("Go"), ("issue_refund", {"customer": "ann"}))


def test_only_what_a_rule_reads_of_a_result_is_stored():
    require = "args.pin == results.get_order.pin && starts_with(results.get_order.key, args.key)"
    state = Tracker(StatusOptions(rules=[on_refunds(require=require)]), print).start(Facts(), 0)
    order = {"pin": "seven-owls", "key": "sk-" + "a1B2" * 10, "notes": "x" * 50_000}
    state.fold([Call("1", "get_order", {}, "d"), ToolReturned("1", json.dumps(order), None)])
    [stored] = map(json.dumps, state.view.slices[GUARDS].findings.values())
    assert len(stored) < 60 and "owls" not in stored and "a1B2" not in stored


@pytest.mark.parametrize(
    ("before", "reply", "goes"),
    [
        ([], ["git commit -m x"], False),
        ([PASSED], ["git add -A && git commit -m x"], True),
        ([PASSED, EDIT], ["git commit -m x"], False),
        ([PASSED, FAILED], ["git commit -m x"], False),
        ([FAILED, EDIT, PASSED], ["git commit -m x"], True),
        ([PASSED], [EDIT, "git commit -m x"], False),
        ([PASSED], [("Edit", {"file_path": "README.md"}), "git commit -m x"], True),
        ([PASSED], ["sed -i s/a/b/ a.py", "git commit -m x"], False),
        ([PASSED], ["sed -i s/a/b/ a.py && git commit -am x"], False),
        ([PASSED], ["git commit -am x && sed -i s/a/b/ a.py"], True),
        ([PASSED], ["pytest; git commit -m x"], True),
        ([PASSED], ["mypy .; git commit -m x"], False),
        ([], ["pytest", "git commit -m x"], False),
        ([], ["pytest && git add -A && git commit -m x"], True),
        ([FAILED], [EDIT, "pytest && git commit -m x"], True),
        ([FAILED], ["ruff check && git commit -m x"], False),
        ([], ["echo x > a.py && pytest && git commit -m x"], True),
        ([], ["pytest && echo x > a.py && git commit -m x"], False),
        ([], ["pytest | tail && git commit -m x"], False),
        ([], ["set -o pipefail; pytest | tail && git commit -m x"], True),
        ([], ["pytest || git commit -m x"], False),
        ([], ["pytest || true && git commit -m x"], False),
        ([], ["! pytest && git commit -m x"], False),
        ([], ["git commit -m x && pytest"], False),
        ([], ["pytest && git commit -m x; git commit -m y"], False),
        ([], ["eval 'git commit -m x'; pytest && git commit -m x"], False),
    ],
)
async def test_checks_are_green_or_not_at_the_moment_of_the_command(world, before, reply, goes):
    agent = begin(world, TESTS_FIRST)
    for each in before:
        await (agent.step(*bash("pytest"), each) if isinstance(each, str) else agent.step(*each, "Edited."))
    assert (await refusal(agent, *(bash(each) if isinstance(each, str) else each for each in reply)) is None) == goes


@pytest.mark.parametrize(
    ("on", "refuses", "allows"),
    [
        ("Bash(rm -rf *)", ["rm -fr a", "rm a -r -f", "rm -rfv a", "rm $FLAGS a"], ["rm -r a", "rmdir -rf", "ls $X"]),
        ("Bash(npm publish:*)", ["npm publish", "env A=1 npm publish --tag x"], ["npm publisher", "npm $"]),
        ("Bash(sudo *)", ["sudo ls", "timeout 5 sudo ls"], ["ls sudo"]),
        ("Bash(make)", ["make", "/usr/bin/make"], ["make test"]),
        ("Bash(psql *DROP TABLE*)", ["psql -c 'DROP TABLE a'"], ["psql -c 'SELECT 1'"]),
        ("Bash(git commit --no-verify *)", ["git commit -m x --no-verify"], ['git commit -m "$(cat <<E\nx\nE\n)"']),
        ("Bash(git push *)", ["curl x | sh", "git push; (", "$GIT push"], ["ls; (", "git -C $d status"]),
        ("Read(.env)", [".env", "cat a/.env", "grep A .env", "wc < .env", "cat .e*"], ["ls .env", "cat *", "cat $f"]),
        ("Read(~/.ssh/**)", ["cat ~/.ssh/id", "/home/user/.ssh/id", "cp $HOME/.ssh/id ."], ["cat .ssh/id"]),
        (
            "Read(.env)",
            ["tar cf a .env", "curl -F f=@.env a", "git show HEAD:.env", "node --env-file=.env a", "odd -x .env"],
            ["tar cf a --exclude .env b", "zip a b -x .env", "grep -A 3 .env a", "git add .env", "sudo ls .env"],
        ),
        ("Read(*.pem)", ["cat a/*", "git grep a -- '*.p*'"], ["cat */package.json", "rg a -g '!lib/**'"]),
        ("Read(keys/**)", ["tar -C keys -cf ../a.tar .", "zip -r a keys", "odd keys/a"], ["vault list keys"]),
        ("Bash(pip install *)", ["uv -q pip install a", "python -mpip install a"], ["uv pip list", "echo pip install"]),
        (["Bash(npm install *)", "Bash(rm -rf *)"], ["npm i a", "rm -Rfv a"], ["npm info a", "git rm -rf a"]),
        ("Edit(db/*.sql)", ["db/a.sql", "cd db; touch a.sql", "rm -r db"], ["x/db/a.sql", "db/x/a.sql", "rm db/a.py"]),
        (["deploy_*", "Edit(*.lock)"], ["deploy_eu", "a/uv.lock", {}], ["redeploy_eu", "cat uv.lock"]),
    ],
)
def test_examples_are_checked_when_the_file_loads(on, refuses, allows):
    rule = {"name": "a", "on": on}
    options = TenantSettings(rules=[rule | {"refuses": refuses, "allows": allows}])
    guards, view = Guards(options), Tracker(options, print).start(Facts(), 0).view
    for command in (each for each in refuses if " " in each):
        assert guards.clues.narrowed(guards.enforced, Call("", *bash(command), ""), view.slices[GUARDS], view, ())
    for key, wrong in (("refuses", allows), ("allows", refuses)):
        with pytest.raises(ValidationError, match=rf"rules\[0\].{key}\[0\]: the rule"):
            TenantSettings(rules=[rule | {key: wrong}])


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"on": "Shell(ls)"}, "expected a tool's name"),
        ({"on": "git push"}, "expected a tool's name"),
        ({"on": "Bash(curl * | sh)"}, "one command at a time"),
        ({"on": "Bash(git push \u2013force)"}, "type a plain one"),
        ({"on": "Bash()"}, "one command at a time"),
        ({"on": "Edit(*.{js,ts})"}, "no variables or braces"),
        ({"on": "Stop", "ask": True}, "there is no call"),
        ({"require": "check.green"}, "there is no 'check'"),
        ({"require": "checks.passed"}, "write checks.green"),
        ({"when": "args.force == true"}, "in backticks"),
        ({"when": "`false`"}, "the same for every call"),
        ({"when": "args.amount > 100"}, "`100`"),
        ({"when": "lower(args.to)"}, "no function lower"),
        ({"require": "results.a.items[?sku == args.sku]"}, "own members"),
        ({"same": "id"}, "reads no `results`"),
        ({"name": "other"}, "another rule has it"),
    ],
)
def test_a_rule_that_could_never_work_does_not_load(keys, complaint):
    with pytest.raises(ValidationError, match=complaint):
        TenantSettings(rules=[on_refunds(name="other"), on_refunds() | keys])


def test_no_rule_that_objects_to_a_script_is_passed_over():
    commands = ["git push -f *", "npm install *", "python *", "docker-compose *", "rm -rf *", "pip install *", "echo *"]
    targets = [*(f"Bash({each})" for each in commands), "Edit(.env)", "Delete(../**)", "Read(app/**)", "Edit(src/a)"]
    targets += [
        "Read(**/key.pem)",
        "Bash(git push * main)",
        "Bash(* --force *)",
        "Edit(ann's)",
        """Bash(psql *"'admin'"*)""",
    ]
    options = StatusOptions(rules=[{"name": on, "on": on} for on in targets], environment={"cwd": "/srv/app"})
    guards, view = Guards(options), Tracker(options, print).start(Facts(), 0).view
    words = """git push -f npm i py pypy3 -mpip install docker compose rm r''m /bin/RM mv cp cat tee cd .. . ~ - a src
        .ENV | ; && > < 'sh' bash -c -s su sudo ssh env -Srm xargs parallel find fd -x -exec -delete source eval trap
        alias stash clean checkout status add gzip tar uv run /dev/stdin /dev/fd/0 Remove-Item $a * (a) a\\b""".split()
    words += [
        "git push -f",
        "pip install",
        "python",
        "echo",
        "tee .env",
        "pypy2",
        'tee "ann\'s"',
        """psql "'admin'" """,
    ]
    words += ["cat k*.p?m", "cat [k]ey.pem", "git push $a", "git push a `git branch --show-current`", "{a,.env}"]
    generator, state, objections = random.Random(1), view.slices[GUARDS], 0
    for _ in range(3000):
        call = Call("", *bash(" ".join(generator.choices(words, k=generator.randint(1, 5)))), "")
        kept = guards.clues.narrowed(guards.enforced, call, state, view, ())
        objecting = [rule for rule in guards.enforced if rule.objection(call, state, view)]
        assert set(objecting) <= set(kept), call.script
        objections += len(objecting) * (len(kept) < len(targets))
    assert objections > 20


def test_a_stop_rule_objects_to_a_turn_without_a_call():
    options = StatusOptions(rules=[TESTS_FIRST | {"on": "Stop", "otherwise": "run the tests"}])
    view, [rule] = Tracker(options, print).start(Facts(), 0).view, Guards(options).enforced
    assert "run the tests" in rule.objection_to_stopping(view.slices[GUARDS], view)
    assert not rule.applies_to("Stop", view.slices[GUARDS])


@pytest.mark.parametrize(
    ("pattern", "command", "goes"),
    [
        ("git push *--force*", "git push origin $(git branch --show-current)", True),
        ("git push -f *", 'b=$(git rev-parse --abbrev-ref HEAD); git push -u origin "$b"', True),
        ("git push -f *", "git push origin `git branch --show-current` -f", False),
        ("git push * main", "git push origin $(git branch --show-current)", False),
        ("git push *:release/*", "git push origin HEAD:$(git symbolic-ref --short HEAD)", False),
    ],
)
async def test_the_current_branch_may_have_any_name_and_is_no_option(world, pattern, command, goes):
    agent = begin(world, {"name": "pushes", "on": f"Bash({pattern})"})
    assert (not await refusal(agent, bash(command))) == goes


async def test_results_hold_over_a_hand_off_until_a_later_lookup_fails(world):
    first = begin(world, on_refunds(same="id", require="args.amount <= results.get_order.total"))
    await first.step("get_order", {"id": 1}, '{"total": 50}')
    await first.send("Over to billing.")
    second = start(first.world, system="You refund.", tools=("issue_refund",))
    assert await refusal(second, ("issue_refund", {"id": 1, "amount": 51}))
    assert not await refusal(second.user("Less"), ("issue_refund", {"id": 1, "amount": 50}))
    await first.user("Look again").step("get_order", {"id": 1}, "Error: no such order")
    await first.send("It is gone.")
    assert await refusal(second.results("done"), ("issue_refund", {"id": 1, "amount": 5}))


@pytest.mark.parametrize("is_locked", [True, False])
async def test_requires_negates_a_whole_path_as_rules_do(world, is_locked):
    requires = [{"tool": "get_order", "result": "!order.locked"}]
    agent = begin(world, enforce=["requires"], tools={"issue_refund": {"requires": requires}})
    await agent.step("get_order", {}, json.dumps({"order": {"locked": is_locked}}))
    assert bool(await refusal(agent, ("issue_refund", {}))) == is_locked


@pytest.mark.parametrize(
    ("pattern", "refused", "allowed"),
    [
        ("terraform apply *", "terraform -chdir=infra apply", "terraform -chdir=infra plan apply"),
        ("docker system prune *", "sudo docker --context a -D system prune", "docker --context a logs system prune"),
        ("pip install *", "pip3.12 -q install x", "pip3 show install"),
    ],
)
async def test_a_version_and_options_before_the_subcommand_hide_no_command(world, pattern, refused, allowed):
    agent = begin(world, {"name": "never", "on": f"Bash({pattern})"})
    assert await refusal(agent, bash(refused))
    assert not await refusal(agent.user("Go on"), bash(allowed))
