"""An export's connections to MCP servers. One serves every input, until the program ends."""

import atexit
import contextlib
import threading

from metasearch.runtime.mcp_tools import mcp_server
from metasearch.runtime.tools import Tool

_CONNECTING = threading.Lock()
_CONNECTED: dict[str, list[Tool]] = {}


def served_tools(address: str) -> list[Tool]:
    with _CONNECTING:
        if address not in _CONNECTED:
            stack = contextlib.ExitStack()
            atexit.register(stack.close)
            _CONNECTED[address] = stack.enter_context(mcp_server(address))
        return _CONNECTED[address]
