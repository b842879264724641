"""What `run`, `stats` and `replay` say of a setting that can do nothing for a model."""

from collections.abc import Mapping

from proxy.terminal import counted

_IDLE_SETTINGS = {
    "prune_waits": (
        "`prune`",
        "the model signs its thinking, so results go only when the user speaks after the cache has expired",
    ),
    "prune_signed": ("`prune`", "the model signs its thinking, and is then pruned only on the Messages API"),
    "prune_no_recall": ("`prune`", "the provider holds the history, or the thread cannot take `recall_result`"),
    "markers_unread": ('`cache_markers = "add"`', "by its profile, the model reads no cache markers on this API"),
    "bound_thinking": ('`mode = "replace"`', "the model signs its thinking, so blocks must stay"),
    "held_history": ('`mode = "replace"`', "the provider holds the history, so blocks must stay"),
}


def reasons_in(result: str) -> list[str]:
    """Those of an `X-Agentbar-Result`."""
    return [reason for reason in result.partition("reason=")[2].split(",") if reason]


def idle_settings(reasons: Mapping[str, int] | None) -> list[str]:
    """A line for each setting that could do nothing, from the number of requests that gave each reason."""
    return [
        f"{setting} did nothing for {counted(reasons[reason], 'request')}: {cause}."
        for reason, (setting, cause) in _IDLE_SETTINGS.items()
        if reasons and reasons.get(reason)
    ]
