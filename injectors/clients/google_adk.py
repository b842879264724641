"""Google's Agent Development Kit. It wraps a result that is no object in `{"result": …}`."""

from injectors.clients.profile import Client

CLIENT = Client(
    name="Google ADK",
    notes=(r"For context:\Z", r"(?:For context:\s*)?\[\w+\] (?:said:|called tool `|`\w+` tool returned result:)"),
    failure_openings=(r'\{\s*"response_type": ?"ERROR_HANDLED_BY_REFLECT_AND_RETRY_PLUGIN"',),
    declined_openings=(r'\{\s*"error": ?"This tool call is rejected\."', r"This tool call is rejected\.\Z"),
)
