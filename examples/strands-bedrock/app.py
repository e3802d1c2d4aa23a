"""An analyst in Strands Agents, on Amazon Bedrock, which answers a question about the buyer's CSV file.

resources.yaml names the model and grants it, so there is no key to keep. To reach the real Bedrock from your
machine, run `finch-agent dev --real-aws`.
"""

import csv
import io
import math
import os

import strands

from finch_agent import Agent, Fail, Task, ask_buyer

MODEL_ID = os.environ.get("MODEL_ID", "global.amazon.nova-2-lite-v1:0")
SYSTEM = "Answer the buyer's question about their table. If it could mean two columns, ask them which."
MAX_TABLE_BYTES = 10_000_000

agent = Agent()


@agent.task(budget=0.10)
def analyse(task: Task) -> str:
    if task.files and task.files[0].size > MAX_TABLE_BYTES:
        raise Fail("too_large", "Please send a table of 10 MB at most.")
    text = task.files[0].text() if task.files else ""

    def table() -> csv.DictReader:
        if not text:
            raise LookupError("The buyer has sent no file.")  # the model is told
        return csv.DictReader(io.StringIO(text, newline=""))

    @strands.tool
    def columns() -> list[str]:
        """List the columns of the buyer's table."""
        return list(table().fieldnames or [])

    @strands.tool
    def total(column: str) -> float:
        """Add up a column of numbers."""
        return math.fsum(float(row[column]) for row in table() if (row[column] or "").strip())

    tools = [columns, total, strands.tool(ask_buyer)]
    analyst = strands.Agent(model=MODEL_ID, system_prompt=SYSTEM, tools=tools, callback_handler=None)
    return str(analyst(task.text or "Describe this table.")).strip()
