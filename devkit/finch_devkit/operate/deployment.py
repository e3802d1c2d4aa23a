"""A running stack, on AWS or on this machine, as its operator sees it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from finch_agent.protocol.documents import Document
from finch_agent.protocol.wire import Wire
from finch_agent.redaction import Secrets
from finch_devkit.operate.vault import Vault
from finch_devkit.problem import Problem


@dataclass(frozen=True)
class Deployment(ABC):
    """`parameters` and `outputs` have the names that template.yaml gives them."""

    name: str
    parameters: Mapping[str, str]
    outputs: Mapping[str, str]

    @abstractmethod
    def client(self, service: str) -> Any: ...

    @abstractmethod
    def agent_environment(self) -> dict[str, str]:
        """The variables under which the agent can be imported, less its secrets."""

    def command(self, words: str) -> str:
        """A command for the user to paste."""
        return f"finch-agent {words}"

    def __getitem__(self, service: str) -> Any:
        """How the runtime's storage asks for a client."""
        return self.client(service)

    @property
    def wire(self) -> Wire:
        return Wire(self.parameters["Wire"])

    @property
    def sync_seconds(self) -> int:
        return int(float(self.parameters["SyncTimeoutSeconds"]))

    @property
    def keyring(self) -> Vault:
        return Vault(self.client("secretsmanager"), self.outputs["KeyringArn"], "the keyring")

    @property
    def agent_secrets(self) -> Vault:
        return Vault(self.client("secretsmanager"), self.outputs["AgentSecretsArn"], "the agent's secrets")

    def secret_values(self) -> dict[str, str]:
        return {name: str(value) for name, value in self._values(self.agent_secrets.read()).items()}

    def store_secret(self, name: str, value: str) -> None:
        self.agent_secrets.change(lambda document: self._values(document).update({name: value}))

    def remove_secret(self, name: str) -> bool:
        """Returns whether there was one."""
        return self.agent_secrets.change(lambda document: self._values(document).pop(name, None)) is not None

    def _values(self, document: Document) -> Document:
        values = document.setdefault("values", {})
        if not isinstance(values, dict):
            raise self.agent_secrets.damaged()
        return values

    def learn_secrets(self, secrets: Secrets) -> str:
        """Adds the agent's. If they cannot be read, returns why steps' results must not be shown."""
        try:
            secrets.add(self.secret_values())
        except Problem as problem:
            return f"{problem} Results are withheld, since one may hold a secret."
        return ""

    @cached_property
    def _learned(self) -> tuple[Secrets, str]:
        return (secrets := Secrets()), self.learn_secrets(secrets)

    @property
    def known_secrets(self) -> Secrets:
        """The agent's, if this operator may read them."""
        return self._learned[0]

    @property
    def withheld(self) -> str:
        """Why not, if they are not known."""
        return self._learned[1]

    def redact(self, text: str) -> str:
        """Hides those, and all of a URL but its host."""
        return self.known_secrets.for_log(text)
