"""One turn of a conversation."""

import json
import threading
from typing import Any

from finch_agent.durable.run import Run
from finch_agent.errors import Fail, Misuse
from finch_agent.protocol.conversation import Conversation
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.documents import MIB, compact
from finch_agent.sdk.context import Context
from finch_agent.sdk.files import File

MAX_MEMORY_BYTES = 4 * MIB


class Turn(Context):
    """What an `@agent.conversation` handler is given."""

    messages: list[dict[str, str]]
    """The history as chat models take it, with the roles "user" and "assistant". It ends with this input."""
    earlier_files: list[File]
    """The files of the earlier messages in that history, oldest first."""
    conversation_id: str

    def __init__(self, dispatch: Dispatch, run: Run, tmp: str, conversation: Conversation) -> None:
        super().__init__(dispatch, run, tmp)
        self.messages, self.conversation_id = conversation.messages, conversation.conversation_id
        self.earlier_files = [File(part, run) for part in conversation.earlier_files]
        self._recalling = threading.Lock()
        self._memory: dict[str, Any] | None = None

    @property
    def memory(self) -> dict[str, Any]:
        """JSON values that the next turn of this conversation will find. A failed turn changes nothing."""
        with self._recalling:
            if self._memory is None:
                self._run.refuse_if_stopping()
                with self._run.noting():
                    self._memory = json.loads(self._run.host.recall())
            return self._memory

    @memory.setter
    def memory(self, value: dict[str, Any]) -> None:
        if not isinstance(value, dict):
            raise Misuse(f"turn.memory is a dict, not {type(value).__name__}. Put the value under a key.")
        _ = self.memory  # to wait for any other turn that is using it
        self._memory = value

    def _dump_memory(self) -> bytes | None:
        """Once the handler has ended. The turn fails if its memory cannot be kept."""
        if self._memory is None:
            return None
        try:
            data = compact(self._memory)
            _check_keys(self._memory)
        except (TypeError, ValueError, RecursionError) as error:
            raise Misuse(f"turn.memory cannot be saved ({error}). Keep only JSON values in it.") from None
        if len(data) > MAX_MEMORY_BYTES:
            need = f"This conversation needs {len(data):,} bytes of memory, but the limit is 4 MiB."
            raise Fail("memory_full", f"{need} Please start a new one.")
        return data


def _check_keys(value: object) -> None:
    """JSON would turn the key 7 into "7", and the next turn would not find it."""
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"the key {key!r} is not a str")
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            _check_keys(each)
