"""A writer on the Claude Agent SDK, which drafts a document, asks the buyer about it, and delivers the file.

Set ANTHROPIC_API_KEY, and MODEL for another model: in agent/.env on your machine, and with
`finch-agent secrets add` on AWS. The SDK brings a program of 326 MB, so deploy with MemoryMb=2048.
"""

import os
import tempfile
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, create_sdk_mcp_server, query, tool

from finch_agent import Agent, Fail, Task, ask_buyer

if not os.environ.get("ANTHROPIC_API_KEY"):
    raise RuntimeError("Put ANTHROPIC_API_KEY=... in agent/.env. On AWS, use `finch-agent secrets add`.")

DOCUMENT = "document.md"
BRIEF = f"""Write the document that the buyer asks for, as {DOCUMENT} in the working directory.
Draft it, ask the buyer one question about what is least clear, and revise it. End with a one-line summary."""


@tool("ask", "Ask the buyer a question, and wait for the answer.", {"question": str})
async def ask(given: dict[str, Any]) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": ask_buyer(given["question"])}]}


agent = Agent()


@agent.task(budget=1.00)
async def write(task: Task) -> str:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as notes:
        options = ClaudeAgentOptions(
            model=os.environ.get("MODEL", "claude-sonnet-4-6"),
            system_prompt=BRIEF,
            cwd=task.tmp,
            mcp_servers={"buyer": create_sdk_mcp_server("buyer", tools=[ask])},
            # A stranger writes the prompt. With a shell, or other folders, they could read your keys.
            tools=["Read", "Write", "Edit"],
            allowed_tools=[f"Edit(./{DOCUMENT})", "mcp__buyer__ask"],
            permission_mode="dontAsk",
            setting_sources=[],
            env={"CLAUDE_CONFIG_DIR": notes, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        )
        messages = [each async for each in query(prompt=task.text, options=options)]
    if not (task.tmp / DOCUMENT).is_file():
        raise Fail("no_document", "No document could be written from this request.")
    task.attach(DOCUMENT, task.tmp / DOCUMENT)
    return next(each.result for each in messages if isinstance(each, ResultMessage)) or DOCUMENT
