"""Whether spans are wanted, going by OpenTelemetry's own variables. The SDK is imported only if they are."""

import logging
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from proxy.monitoring.otlp import Tracer

_log = logging.getLogger("agentbar")
_SWITCHES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER")
_PROTOCOL = "http/protobuf"


class TracingError(Exception):
    """Spans are asked for and cannot be sent. The message says what to do."""


def open_tracer() -> "Tracer | None":
    """The variables may be meant for another program, so a mistake in them never stops the proxy."""
    try:
        return tracer_if_wanted()
    except TracingError as error:
        _log.warning("%s", error)
        return None


def tracer_if_wanted() -> "Tracer | None":
    """Raises TracingError."""
    switch = next(filter(_setting, _SWITCHES), None)
    exporters = {name.strip() for name in (_setting("OTEL_TRACES_EXPORTER") or "otlp").split(",")}
    if not switch or "none" in exporters or _setting("OTEL_SDK_DISABLED") == "true":
        return None
    trouble = f"{switch} is set, but no spans are sent"
    protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("OTEL_EXPORTER_OTLP_PROTOCOL") or _PROTOCOL
    if "otlp" not in exporters:
        raise TracingError(f"{trouble}: OTEL_TRACES_EXPORTER must name otlp")
    if protocol != _PROTOCOL:
        advice = f"set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL={_PROTOCOL}, and use the collector's HTTP port, usually 4318"
        raise TracingError(f"{trouble}: {protocol} is not supported; {advice}")
    try:
        from proxy.monitoring.otlp import Tracer

        return Tracer()
    except ImportError as error:
        raise TracingError(f"{trouble}: install agentbar with its [otel] extra") from error
    except (ValueError, RuntimeError) as error:
        raise TracingError(f"{trouble}: an OTEL_* variable was refused: {error}") from error


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
