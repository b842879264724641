"""Sockets that stay known to a NAT or a firewall while a model thinks in silence."""

import socket
from contextlib import suppress

from aiohttp import AddrInfoType

# Seconds of silence before the first probe (macOS has its own name for it), seconds between probes, and probes lost
# before the connection counts as dead. Cloud NATs forget a silent connection after about four minutes.
_OPTIONS = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 5}


def probing_socket(address: AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    made = socket.socket(family, kind, protocol)
    with suppress(OSError):  # Some sandboxes refuse these, and the connection works without.
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _OPTIONS.items():
            if hasattr(socket, name):
                made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made
