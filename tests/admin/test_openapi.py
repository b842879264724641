"""The OpenAPI document tells the truth about real answers."""

import pytest
from jsonschema import Draft202012Validator

from proxy.admin import answers
from proxy.admin.openapi import document
from proxy.conversations.facts import FactsPatch
from tests.stored_format.release import EVERYWHERE, STORIES


def closed(schema):
    """It then refuses a field that it does not name."""
    return schema | {"additionalProperties": False} if "properties" in schema else schema


def faults(method, route, response):
    whole = document()
    responses = whole["paths"][f"/admin/{route}"][method]["responses"]
    schema = responses.get(str(response.status_code), responses["default"])["content"]["application/json"]["schema"]
    components = {"schemas": {name: closed(each) for name, each in whole["components"]["schemas"].items()}}
    errors = Draft202012Validator(schema | {"components": components}).iter_errors(response.json())
    return [f"{error.json_path}: {error.message}" for error in errors]


@pytest.mark.parametrize("story", STORIES)
async def test_each_answer_has_the_fields_and_types_of_its_schema(world, story):
    tell, settings = STORIES[story]
    w = world(**EVERYWHERE | settings)
    names = [agent.id async for _, agent in tell(w)]
    w.reconfigure(holdout=0.5)
    answer = await w.agent().user("Hi").send()
    assert answer.status_code == (429 if story == "monthly" else 200)  # that story spends the tenant's whole budget
    await w.admin("PATCH", "conversations/unstarted", json={"goal": "Ship it"})
    for name in (names[0], "unstarted", "unknown"):
        for route in ("conversations/{id}", "conversations/{id}/steps", "conversations/{id}/handoff"):
            assert faults("get", route, await w.admin("GET", route.format(id=name))) == []
    for path in ("conversations", "stats?by=conversation", "stats?by=model", "labels", "tenants"):
        assert faults("get", path.partition("?")[0], await w.admin("GET", path)) == []
    assert faults("delete", "conversations", await w.admin("DELETE", "conversations?label=user:ann")) == []


def test_no_part_of_a_patch_has_taken_the_name_of_an_answer():
    assert not FactsPatch.model_json_schema()["$defs"].keys() & vars(answers).keys()
