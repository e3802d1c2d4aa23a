"""What agent code raises and catches."""

MAX_NAME_LENGTH = 200


class Fail(Exception):
    """End the call as `failed`. The buyer sees the code and the message."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(code, message)
        self.code, self.message = check_name(code, "Fail's code"), str(message)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else self.code


class Busy(Exception):
    """Try again later: a 503 in a conversation or the Direct API, and a later run in a task."""


class Canceled(BaseException):
    """The buyer canceled the task, or its deadline passed. Clean up, and let this go on up."""


class Misuse(Exception):
    """A mistake in agent code. The message says how to mend it."""


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise Misuse(f"{what} must be a string of 1 to {MAX_NAME_LENGTH} characters, not {name!r:.60}")
    return name
