"""Messages between a function and its agent's process. Both are our own code, forked from one program."""

import pickle
import socket
from typing import Any

PLAIN = (str, int, float, bytes, dict, list, tuple)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """Reading an enum of the agent's own would import the agent, so it goes as the plain value."""
        if isinstance(value, PLAIN) and not type(value).__module__.startswith(("finch_agent.", "builtins")):
            kind = next(kind for kind in PLAIN if isinstance(value, kind))
            return kind, (str.__str__(value) if isinstance(value, str) else kind(value),)  # type: ignore[arg-type]
        return NotImplemented


class Channel:
    """The two sides take turns. Raises EOFError or OSError once the other has gone."""

    def __init__(self, stream: socket.socket) -> None:
        self.stream, self._reader = stream, stream.makefile("rb")

    def send(self, message: object) -> None:
        _Pickler(self, pickle.HIGHEST_PROTOCOL).dump(message)

    def write(self, data: Any) -> None:
        self.stream.sendall(data)

    def receive(self) -> Any:
        try:
            return pickle.load(self._reader)
        except pickle.UnpicklingError:  # cut short
            raise EOFError from None

    def close(self) -> None:
        self._reader.close()
        self.stream.close()
