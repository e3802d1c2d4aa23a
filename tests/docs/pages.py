"""The manual's pages, as a Markdown parser reads them."""

from markdown_it import MarkdownIt

from tests.tools import ROOT

MANUAL = sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))
PAGES = ["README.md", "CHANGELOG.md", *MANUAL]
TUTORIAL = "docs/tutorial.md"


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))


def python_blocks(page):
    """Each is padded, so that a traceback gives the page's own line numbers."""
    fences = [each for each in tokens(page) if each.type == "fence" and each.info in ("python", "py")]
    return ["\n" * (each.map[0] + 1) + each.content for each in fences]
