"""Put each library's adapter in place: now if the agent has imported it, or else when it does.

So a library that an agent does not import costs it nothing. An adapter is a function that takes the module.
"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from finch_agent.durable.stopping import Stopping
from finch_agent.errors import Misuse

# These go in before the agent is imported, which may keep a function, as `default_factory=datetime.now` does.
SOURCES = {
    "time": "clock:hook_time",
    "datetime": "clock:hook_datetime",
    "_time_machine": "clock:hook_time_machine",
    "random": "chance:hook_random",
    "uuid": "chance:hook_uuid",
    **dict.fromkeys(("fastuuid", "uuid_utils", "uuid_utils.compat"), "chance:hook_compiled_uuid"),
    # The import may also start a server.
    "socket": "programs.starts:hook_socket",
    "subprocess": "programs.starts:hook_subprocess",
}
CLIENTS = {
    "httpx": "http.httpx:hook",
    "httpx2": "http.httpx:hook",
    "requests": "http.requests:hook",
    "aiohttp": "http.aiohttp:hook",
    "botocore.httpsession": "http.botocore:hook",
    **dict.fromkeys(("botocore.auth", "botocore.crt.auth"), "models.signatures:hook"),
    "urllib3": "http.urllib3:hook",
    "http.client": "http.standard:hook",
    "subprocess": SOURCES["subprocess"],
    "mcp": "mcp.hook:hook",
}
_wanted: dict[str, str] = {}
_hooked: list[ModuleType] = []  # modules, not names: httpx2 can stand in for httpx


def install(adapters: Mapping[str, str]) -> None:
    _wanted.update(adapters)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    for name in adapters:
        if module := sys.modules.get(name):
            _hook(name, module)


def misfit(library: str, why: object) -> Misuse:
    """For a version that an adapter does not fit. No call may go through it unsaved."""
    package = library.partition(".")[0]
    version = getattr(sys.modules.get(package), "__version__", "")
    return Misuse(
        f"The calls of {package} {version} cannot be saved: {why}. Pin a version that docs/saving.md "
        "lists in agent/requirements.in, or give the handler autosave=False and make its calls in steps."
    )


def _hook(name: str, module: ModuleType) -> None:
    if module in _hooked:
        return
    _hooked.append(module)
    home, _, function = _wanted[name].partition(":")
    try:
        getattr(import_module(f"{__package__}.{home}"), function)(module)
    except AttributeError as error:
        _hooked.remove(module)
        with Stopping.active.strictly() if Stopping.active else nullcontext():
            raise misfit(name, error) from error


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _wanted:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not _Finder)
        if (spec := next(filter(None, others), None)) and spec.loader:
            spec.loader = _Loader(name, spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, name: str, loader: Any) -> None:
        self._name, self._loader = name, loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _hook(self._name, sys.modules.get(self._name, module))
