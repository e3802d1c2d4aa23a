"""Put each HTTP client's adapter in place: now if the agent has imported it, or else when it does."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

ADAPTERS = {
    "httpx": "httpx",
    "httpx2": "httpx",
    "requests": "requests",
    "aiohttp": "aiohttp",
    "botocore.httpsession": "botocore",
}
_hooked: list[ModuleType] = []  # modules, not names: httpx2 can stand in for httpx


def install() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    for name in ADAPTERS:
        if module := sys.modules.get(name):
            _hook(name, module)


def _hook(name: str, module: ModuleType) -> None:
    if module not in _hooked:
        _hooked.append(module)
        import_module(f"{__package__}.{ADAPTERS[name]}").hook(module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in ADAPTERS:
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
