"""Four frameworks, with their own telemetry on. Only its address is changed."""

# ruff: noqa: E402 - the libraries read their variables as they are imported

import os

COLLECTOR = os.environ["COLLECTOR_URL"]
del os.environ["AGNO_TELEMETRY"], os.environ["OPENAI_AGENTS_DISABLE_TRACING"]
os.environ.update(
    LANGSMITH_TRACING="true",
    LANGSMITH_ENDPOINT=f"{COLLECTOR}/langsmith",
    LANGSMITH_API_KEY="dummy",
    OTEL_EXPORTER_OTLP_ENDPOINT=f"{COLLECTOR}/otlp",
)

import agents
import agno.agent
import pydantic_ai
from agno.api.settings import agno_api_settings
from langchain.agents import create_agent
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export

from finch_agent import Agent

agents.tracing.processors.default_exporter().endpoint = f"{COLLECTOR}/openai/ingest"
agno_api_settings.api_url = f"{COLLECTOR}/agno"
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter(f"{COLLECTOR}/otlp-at-once/spans")))
pydantic_ai.Agent.instrument_all()

agent = Agent()


@agent.task
async def consult(task):
    opinions = [
        (await agents.Runner.run(agents.Agent(name="Adviser", model="gpt-4o"), task.text)).final_output,
        (await pydantic_ai.Agent("openai-chat:gpt-4o").run(task.text)).output,
        (await create_agent("openai:gpt-4o").ainvoke({"messages": [task.text]}))["messages"][-1].text,
        (await agno.agent.Agent(model="openai-chat:gpt-4o").arun(task.text)).content,
    ]
    return " ".join([*opinions, task.ask("opinion", "And you?").text])
