from google.adk.agents import LlmAgent
from google.adk.runners import InMemoryRunner
from google.genai import types
from shop_tools import pay, quote, reserve

from finch_agent import Agent, ask_buyer

agent = Agent()
brain = LlmAgent(name="buyer", model="gemini-2.5-flash", tools=[quote, reserve, ask_buyer, pay])


@agent.task
async def buy(task):
    runner = InMemoryRunner(brain)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="buyer")
    message = types.UserContent(task.text)
    events = [
        each async for each in runner.run_async(user_id="buyer", session_id=session.id, new_message=message)
    ]
    return events[-1].content.parts[0].text
