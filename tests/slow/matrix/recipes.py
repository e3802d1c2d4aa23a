"""The agents of examples/approvals, exactly as a user would copy them."""

from tests.tools import ROOT

FOLDER = ROOT / "examples/approvals"
TOOLS = {
    "openai_agents": "book",
    "pydantic_ai": "book",
    "langchain": "book",
    "langgraph": "book_if_approved",
}


def source(recipe):
    """As an app.py, which finds asking.py where it is."""
    assert {each.stem for each in FOLDER.glob("with_*.py")} == {f"with_{each}" for each in TOOLS}
    return f"import sys; sys.path.append({str(FOLDER)!r})\n" + (FOLDER / f"with_{recipe}.py").read_text()
