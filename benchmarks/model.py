"""A model's API on loopback. It keeps its connections open, as real ones do."""

from collections.abc import Callable

from finch_agent.adapters.models.apis import recognise
from finch_agent.adapters.models.exchange import Reply, Request, read_request
from finch_devkit.stack import web
from finch_devkit.testing.model.script import QUIET


class ModelServer(web.Server):
    """A reply from `script` with no status hangs up."""

    def __init__(self, script: Callable[[Request], Reply]) -> None:
        super().__init__(0)
        self.variables = QUIET | {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "sk-loopback-0123456789",
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.url,
        }
        self._script = script
        self.serve(self._answer)

    def _answer(self, sent: web.Request) -> web.Reply:
        route = recognise(sent.method, self.url + sent.path)
        if not (request := route and read_request(route, dict(sent.headers), sent.body)):
            return web.Reply.message(404, "That is no model call.")
        reply = self._script(request)
        return web.Reply(reply.status, tuple(reply.headers.items()), reply.body)
