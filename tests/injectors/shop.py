"""A support agent's slots, flows and calls."""

import json

SHOP = {
    "slots": {
        "order_id": {"from_arguments": {"tool": "get_order", "path": "order_id"}, "type": "string", "pattern": r"\d+"},
        "order_status": {"from_result": {"tool": "get_order", "path": "status"}},
    },
    "flows": {
        "refund": {
            "starts_on": ["get_order"],
            "key": "order_id",
            "steps": [
                {"name": "check", "tool": "get_order"},
                {"name": "confirm", "needs": ["reason"]},
                {"name": "pay", "tool": "issue_refund"},
            ],
        },
        "address": {
            "starts_on": ["get_address"],
            "steps": [{"name": "look", "tool": "get_address"}, {"name": "change", "tool": "set_address"}],
        },
    },
}


def look_up(order="1", status="shipped"):
    return "get_order", {"order_id": order}, json.dumps({"status": status})


def refund(order="1", result="Refunded."):
    return "issue_refund", {"order_id": order}, result
