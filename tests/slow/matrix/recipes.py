"""The agents of docs/approvals.md, exactly as the page has them."""

from tests.docs.pages import tokens

TOOLS = {
    "OpenAI Agents": "book",
    "pydantic-ai": "book",
    "LangChain": "book",
    "LangGraph": "book_if_approved",
}


def _blocks():
    found, page = {}, tokens("docs/approvals.md")
    for number, token in enumerate(page):
        if token.type == "heading_open":
            heading = page[number + 1].content
        elif token.type == "fence":
            assert heading not in found and token.info == "python frameworks"
            found[heading] = token.content
    return found


def source(heading):
    blocks = _blocks()
    start = blocks.pop("Asking the buyer")
    assert blocks.keys() == TOOLS.keys()
    return start + blocks[heading]
