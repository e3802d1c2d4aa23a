"""Every rule that a check can name, and its likely mend."""

from finch_devkit import simulator

# What the simulator cannot see in an honest call.
PROBED = {
    "request-signature": "A request that Finch signed is let in.",
    "health": 'Health answers 200, with the status "ready" or "ok".',
    "authentication": "A missing or wrong key ID or signature gets 401 or 403, before the body is parsed.",
    "request-skew": "A request dated more than 300 s from now, either way, gets 401 or 403.",
    "replay": "A request's nonce works once.",
    "bad-request": "A request that breaks the contract gets 400 or 422, however deep its JSON is.",
    "contract-test": "The contract test completes, with no question.",
    "duration": "A turn is answered within its Offer's seconds.",
    "cancel": "A task that is told to cancel ends.",
    "offered": "The provider serves at least one mode, and each that is named.",
    "direct-health": "Direct health answers an anonymous GET with 200.",
    "direct-auth": "A Direct call with a missing or wrong credential is refused.",
    "secrets": "A deployed stack has each name that the agent has in its .env.",
}
# Finch is not known to insist on these, so they warn and do not fail.
ADVISORY = {
    "strict-form": "Replies and callbacks keep to the one form that is safest.",
    "unknown-task": "A task that does not exist gets 404.",
    "changed-duplicate": "A duplicate whose other bytes differ gets the first task or result, not a 409.",
    "unflagged-test": "A conversation completes the contract test's message with no flag too.",
    "callback": "A task's ending is called back.",
    "form": "A form's values work as parameters too, with no content.",
    "rounds": "The agent asks no more often than its Offer allows.",
    "reflection": "Nothing that the provider signed is accepted as a request.",
    "ambiguous-request": "A repeated X-Platform-* header is refused, and so is a GET with a body.",
    "ordinary-call": "A call that is not a contract test works too.",
    "next-round": "The answer to a conversation's question runs, though its invocation_id is the same.",
    "idempotency": "A repeated answer gets its first reply, and its key with another body gets 409.",
    "callback-retry": "A callback that was turned away with a 503 is sent again.",
    "direct-bad-input": "Direct input that is not JSON gets a 4xx.",
    "concurrency": "The account can run at least 100 Lambda functions at once.",
    "front-door": "SyncTimeoutSeconds is within the front door's own timeout.",
}
RULES = simulator.RULES | PROBED | ADVISORY

MENDS = {
    "unreachable": "Check the URL and that the provider is running. If it is only slow, raise --timeout.",
    "refused": "Look in the provider's log for why it turned this request away.",
    "status": "Answer 200 to health, a turn and a poll, and 202 to a task. Give Finch the final URL.",
    "unsigned": "Sign in one place that every reply passes, errors included. "
    "If a gateway answered in the provider's place, check the URL and its stage.",
    "key-id": "Send X-Platform-Key-Id's value back as X-Agent-Key-Id.",
    "signature": "Sign METHOD, path with query, timestamp, nonce and the body's SHA-256, joined by newlines.",
    "skew": "Send whole seconds, not milliseconds, and set the provider's clock.",
    "nonce": "Draw a random nonce for each reply and for each try of a callback.",
    "json": "Send one JSON object, in UTF-8 and uncompressed.",
    "null": "Leave out a field that has no value.",
    "unknown-field": "Remove the field. Build each reply from its own list of fields.",
    "missing-field": "Add the field.",
    "field-value": "Send the value in the form that is named.",
    "identity": "Copy invocation_id from the dispatch, and keep one merchant_task_id for the task.",
    "duplicate": "Claim invocation_id and dispatch_id with a conditional write before the work, "
    "and store the reply there. Do not rely on Idempotency-Key.",
    "sequence": "Keep one counter for each task, and raise it in the same write as the change.",
    "event-id": "Store each event once, with its own ID and sequence, and send those bytes on every try.",
    "final": "Make each change conditional on the task not having ended, and answer 409 task_terminal.",
    "callback-url": "POST to callback.url as it was given. Do not rebuild or decode its query.",
    "upload": "PUT the raw bytes to put_url, within the slot's size and with a Content-Type that it allows. "
    "On finch_v2, add X-Finch-Artifact-Filename.",
    "artifact": "Upload first. Then report that slot, with the SHA-256 and length of the bytes sent.",
    "output-contract": "Deliver what output_contract asks for. If your Offer differs, use --output-contract.",
    "stalled": "Look in the provider's log for where it stopped. If it is only slow, raise --task-timeout.",
    "direct-input": "Give a smaller --direct-input, or use POST.",
    "direct-preflight": 'Answer {"accepted": true} to an input that you would serve.',
    "direct-output": "Return a real result that matches the output schema with no coercion.",
    "request-signature": "Verify the raw bytes and the path as it was sent, with the Request secret.",
    "health": "Look in the provider's log for which of its dependencies is down.",
    "authentication": "On every route, verify the key ID and signature first. Answer 401 if either is bad.",
    "request-skew": "Compare the absolute difference between X-Platform-Timestamp and now with 300 s.",
    "replay": "Spend each nonce with one conditional write, in a store that all processes share.",
    "bad-request": "Validate the envelope after the signature, and answer a signed 4xx with a code. "
    "Catch the parser's recursion error too.",
    "contract-test": "Finish with a result when contract_test is set. "
    "If your Offer has its own test input or files, pass --prompt or --output-contract.",
    "callback": "POST a signed event to callback.url when the task ends, or Finch must poll for it. "
    "If the provider cannot reach this machine, pass --public-url or --polls-only.",
    "cancel": "Stop the work, and give the task the status canceled with a higher sequence.",
    "offered": "Name your modes with --mode, and pass what they need: "
    "--offer for an Offer ID, --direct-input for Direct, --public-url for uploads from afar.",
    "direct-health": "Serve the health URL with no credential, and look in the log if it reports trouble.",
    "direct-auth": "Compare the credential before anything else, and answer 401.",
    "secrets": "Mend that file, and check again.",
    "unflagged-test": "Answer that message outright: Finch's test of a conversation may have no flag.",
    "duration": "Answer sooner, or raise seconds in listing.toml and on Finch.",
    "strict-form": "None is needed: Finch accepts this. docs/protocol.md has the strict form.",
    "unknown-task": "Answer a signed 404 with a code. Finch's documentation does not fix the status.",
    "changed-duplicate": "Compare the IDs, not the bodies: a retry may carry newly signed URLs.",
    "form": "Read the values from input.parameters if no json part has them. Finch may send either.",
    "rounds": "Ask less, or raise rounds in listing.toml and on Finch.",
    "reflection": "Start your own nonces with a fixed prefix, and refuse requests that have it.",
    "ambiguous-request": "Answer 401 to both.",
    "ordinary-call": "Look in the provider's log. If it rightly turned the text down, pass --prompt.",
    "next-round": "After input_required, treat a new turn_id as new work, not as a duplicate.",
    "idempotency": "Store each Idempotency-Key with its body's hash and its reply.",
    "callback-retry": "Retry with back-off, keeping event_id and sequence and drawing a new nonce.",
    "direct-bad-input": "Parse and validate the input before the work, and answer 400 or 422.",
    "concurrency": "Ask for more Concurrent executions under Service Quotas, AWS Lambda.",
    "front-door": "Set SyncFrontDoor=FunctionUrl, lower SyncTimeoutSeconds, "
    "or raise API Gateway's integration timeout under Service Quotas.",
}


class Broken(Exception):
    """A rule that a check found broken. `mend` replaces the rule's usual one.

    `fault` is for what is wrong with the whole provider, not with one Offer. It is the same in each check
    that meets it, so that only the first reports it.
    """

    def __init__(self, rule: str, message: str, mend: str = "", *, fault: str = "") -> None:
        super().__init__(message)
        self.rule, self.message, self.mend, self.fault = rule, message, mend or MENDS[rule], fault


class Skip(Exception):
    """Why a check could not be made."""


class Declined(Skip):
    """The provider was called and gave no result, for what may be a good reason."""
