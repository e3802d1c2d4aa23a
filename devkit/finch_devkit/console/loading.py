"""Loads the agent, and says how that went both in the terminal and on the page."""

from finch_agent.redaction import Secrets
from finch_devkit.console.description import describe
from finch_devkit.console.site import Site
from finch_devkit.problem import Problem
from finch_devkit.project.listing import read_listing
from finch_devkit.project.listing.front_door import stack_seconds
from finch_devkit.stack import LocalStack
from finch_devkit.stack.agent_files import read_secrets
from finch_devkit.stack.display import Display

BROKEN = "The agent does not load, so its calls will fail."
MISSING_PACKAGE = "If that is a package, add it to agent/requirements.in and run `make lock-agent setup`."


class Loader:
    def __init__(self, stack: LocalStack, display: Display, site: Site, secrets: Secrets) -> None:
        self._stack, self._display, self._site, self._secrets = stack, display, site, secrets
        self._resources = self._read_resources()
        self._sync_seconds = float(stack.variables("invoke")["FINCH_SYNC_TIMEOUT_SECONDS"])

    def load(self, news: str = "", *warnings: str) -> None:
        """The warnings stay on the page until a load that has none."""
        folder, told = self._stack.agent_dir, list(warnings)
        if not (folder / "app.py").is_file():
            return self._fail(f"{folder / 'app.py'} is gone, so the agent's calls will fail.", "")
        if self._read_resources() != self._resources:
            told.append("resources.yaml changed. Restart `finch-agent dev` to create it again.")
        try:
            self._site.show_listing(listing := read_listing(folder))
            if (seconds := stack_seconds(listing)) > self._sync_seconds:
                told.append(
                    f"listing.toml now sells {seconds} s for a reply. Restart `finch-agent dev` to allow it."
                )
        except Problem as problem:
            told.append(f"{problem} The console keeps the Offers that it had.")
        description = describe(self._stack)
        told += filter(None, [description.pop("warning", None)])
        self._site.show_warnings(told)
        for text in told:
            self.warn(text)
        if error := description.get("error"):
            # The agent's own import statements come with their advice. A package's end at the module's name.
            hint = f"\n{MISSING_PACKAGE}" if "\nModuleNotFoundError: " in error and error[-1] == "'" else ""
            return self._fail(f"{description.get('headline', BROKEN)} Save it to try again.", error + hint)
        self._site.show_agent(description)
        if news and told:
            self.warn(f"{news}, apart from that.")
        elif news:
            self._site.timeline.note(f"{news}.", "info")
            self._display.say(f"{news}.", "green")
        return None

    def reload(self, names: set[str]) -> None:
        warnings = []
        try:
            self._secrets.add(read_secrets(self._stack.agent_dir))
            self._stack.store_secrets()
        except Problem as problem:
            warnings.append(f"{problem} The agent keeps the values that it had.")
        self._stack.restart()
        try:
            self._site.pause_old_runs()
        except Problem as problem:
            warnings.append(f"{problem} They go on with the old code.")
        self.load(f"Reloaded the agent ({', '.join(sorted(names))})", *warnings)

    def warn(self, text: str) -> None:
        self._site.timeline.note(text, "warning")
        self._display.say(text, "yellow")

    def _fail(self, headline: str, error: str) -> None:
        self._site.show_error(headline, error)
        self._display.say(f"{error}\n{headline}".lstrip("\n"), "red")

    def _read_resources(self) -> bytes:
        try:
            return (self._stack.agent_dir / "resources.yaml").read_bytes()
        except OSError:
            return b""
