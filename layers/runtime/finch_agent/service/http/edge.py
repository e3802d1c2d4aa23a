"""A signed request: bytes, signature, nonce, then the operation. Every outcome leaves as signed bytes."""

import os
from collections.abc import Callable

from finch_agent import telemetry
from finch_agent.protocol.documents import Document, encode
from finch_agent.protocol.refusals import unauthenticated, unavailable
from finch_agent.protocol.signing import Message, Proof, read_proof, sign
from finch_agent.service.backend import Backend, LambdaContext, process_backend
from finch_agent.service.http.errors import reply
from finch_agent.service.http.gateway import GATEWAY_SECONDS, Request, Response, read_request, write_response
from finch_agent.storage.keyring import Revision
from finch_agent.storage.nonces import spend_nonce

Operation = Callable[[Backend, Request, Revision], Response]


class signed:
    """A Lambda handler. `seconds` is how long Finch waits; None stands for SyncTimeoutSeconds."""

    def __init__(self, operation: Operation, seconds: float | None = GATEWAY_SECONDS) -> None:
        self._operation, self._seconds = operation, seconds

    def __call__(self, event: Document, context: LambdaContext, backend: Backend | None = None) -> Document:
        backend = backend or process_backend()
        telemetry.begin(context, self._operation.__name__)
        now = backend.clock.now()
        request = read_request(event, context, now, self._seconds or backend.settings.sync_seconds)
        gate = _Gate(backend, request)

        def work() -> Response:
            return self._operation(backend, request, gate.authenticate())

        response = reply(request, now, work, lambda refusal: encode({"code": refusal.code}))
        return write_response(response, gate.sign(response.body))


class _Gate:
    def __init__(self, backend: Backend, request: Request) -> None:
        self._backend, self._request = backend, request
        self._signer: Revision | None = None

    def authenticate(self) -> Revision:
        request = self._request
        known = self._revisions(suspect=False)
        proof = read_proof(request.headers, self._backend.clock.now())
        if request.method == "GET" and request.body:
            raise unauthenticated("a GET has a body")
        revision = self._verify(proof, known) or self._verify(proof, self._revisions(suspect=True))
        if revision is None:
            raise unauthenticated(self._diagnose(proof))
        self._signer = revision
        telemetry.tag(revision=revision.number)
        if not spend_nonce(self._backend.table, proof):
            raise unauthenticated("the nonce has been used before")
        return revision

    def sign(self, body: bytes) -> dict[str, str]:
        if self._signer is None:
            return {}
        message = Message(self._request.method, self._request.signed_path, body)
        now = self._backend.clock.now()
        return sign(self._signer.key_id, self._signer.request_key, message, now, os.urandom(24))

    def _revisions(self, suspect: bool) -> list[Revision]:
        keyring, wire = self._backend.keyring, self._backend.settings.wire
        revisions = keyring.get(suspect).on(wire) or keyring.get(suspect=True).on(wire)
        if not revisions:
            raise unavailable(f"the keyring has no {wire} key; add one with `finch-agent keys add`")
        claimed = self._request.header("X-Platform-Key-Id")
        self._signer = next((each for each in revisions if each.key_id == claimed), revisions[0])
        return revisions

    def _verify(self, proof: Proof, revisions: list[Revision]) -> Revision | None:
        message = Message(self._request.method, self._request.signed_path, self._request.body)
        candidates = (each for each in revisions if each.key_id == proof.key_id)
        return next((each for each in candidates if proof.holds(each.request_key, message)), None)

    def _diagnose(self, proof: Proof) -> str:
        if self._signer is None or self._signer.key_id != proof.key_id:
            return "the key ID is not in the keyring"
        query = " and its query" if self._request.raw_query else ""
        return f"the signature does not match this path{query}, this body and the key on {self._signer.wire}"
