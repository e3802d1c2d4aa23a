"""A real LangGraph agent, made at import, that keeps its history."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from finch_agent import Agent

agent, OBJECT = Agent(), {"type": "object"}
graph = create_agent(ChatOpenAI(model="gpt-5-mini"), checkpointer=InMemorySaver())


def think(words):
    state = graph.invoke({"messages": [words]}, {"configurable": {"thread_id": "the only one"}})
    return state["messages"][-1].text


agent.conversation(lambda turn: think(turn.text))
agent.task(lambda task: think(task.text))


@agent.direct(input_schema=OBJECT, output_schema=OBJECT, example={"words": "hello"})
def direct(data):
    return {"said": think(data["words"])}
