"""A program talks to an outside MCP server where we cannot see, so a replay would have it do so again.

But it does so only when a model's reply says to. Before such a reply is handed over, the use is written down
as an effect. A replay that finds it there goes no further.
"""

import re
from collections.abc import Mapping

from finch_agent.adapters.models.events import json_events, server_sent_events
from finch_agent.adapters.models.exchange import Reply
from finch_agent.adapters.watching import Watch
from finch_agent.durable.call import Call, Codec, Result
from finch_agent.durable.outcomes import Ended, failed
from finch_agent.durable.perform import perform
from finch_agent.durable.row import Kind
from finch_agent.durable.run import Run
from finch_agent.errors import Fail

PREFIX = "mcp__"


class _Unseen(Codec):
    def dump(self, result: Result) -> tuple[str, bytes]:
        return "json", b'"Another program made this call, so its result was not seen."'


def plain(name: str) -> str:
    """As Claude Code writes it in a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def admit_tools(watch: Watch, servers: Mapping[str, bool], reply: Reply) -> None:
    """A server that is not among `servers` is from a file or a plugin, and so is outside."""
    repeatable = {
        f"{plain(server)}__{plain(tool)}"
        for server, tools in watch.options.mcp_rebuild.items()
        for tool in tools
    }
    for event in json_events(reply.body) or server_sent_events(reply.body):
        for block in event.get("content") or [event.get("content_block") or {}]:
            if block.get("type") != "tool_use" or not block["name"].startswith(PREFIX):
                continue
            name = block["name"].removeprefix(PREFIX)
            named = (each for each in servers if name.startswith(f"{each}__"))
            server = max(named, key=len, default=name.partition("__")[0])
            if not (servers.get(server) or name in repeatable):
                admit(watch.run, server, name.removeprefix(f"{server}__"), block["id"])


def admit(run: Run, server: str, tool: str, use: str) -> None:
    name, is_new = f"{PREFIX}{server}__{tool}", list[bool]()
    key = f"tool:{name}:{use}"
    call = Call(Kind.TOOL, name, key, lambda: is_new.append(True), _Unseen(), counted=True, effect=True)
    call.tool, call.content = name, key
    perform(run, call)
    if is_new:
        return
    failure = Fail("step_in_doubt", "The task was interrupted in a step that must not run twice.")
    failure.add_note(
        f"Claude Code was told to use {tool!r} on the outside MCP server {server!r}, and a replay would use "
        "it again. So it was stopped: check whether that took effect. Give it the tool through "
        "create_sdk_mcp_server, and call the server from there, where calls are saved. If it may repeat, "
        f"name it in Agent(mcp_rebuild={{{server!r}: [{tool!r}]}}), or run the whole query in a step."
    )
    run.halt(Ended() if run.ended else failed(failure))
