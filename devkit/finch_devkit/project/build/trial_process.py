"""The inside of trial.py's process. It is run as a script, with no devkit to import."""

import ast
import json
import os
import re
import sys
import time
import traceback
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# No secret, setting or account would mend these.
CERTAIN = (ImportError, NameError, SyntaxError)
OPTIONAL = re.compile("ImportError|ModuleNotFoundError")


def main(job: dict[str, Any]) -> dict[str, Any]:
    sys.path[:0] = job["path"]
    unset = _watch_variables(set(job["own"]))
    try:
        for handler in sorted(Path(job["path"][0]).glob("finch_agent_*.py")):
            import_module(handler.stem)
        from finch_agent.sandbox.child import packages
        from finch_agent.sdk.loading import load_agent

        began = time.process_time()
        packages.prepare(Path.cwd(), lambda key, sink: _copy(job["archive"], sink))
    except Exception:
        return {"error": traceback.format_exc(), "certain": True}
    unpacked = time.process_time()
    try:
        load_agent()
    except (Exception, SystemExit) as error:
        return _describe(error, set(job["own"]), bool(unset))
    # Not getrusage, whose peak is inherited from the process that started this one.
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    costs = {"unpack": unpacked - began, "import": time.process_time() - unpacked, "mb": int(peak_kb) // 1024}
    return costs | {"absent": _absent(Path(job["agent"]), [Path(each) for each in job["sources"]])}


def _absent(agent: Path, sources: list[Path]) -> dict[str, str]:
    """What the agent imports only later, as in a handler, and will not find. With the place of each."""
    own = {part for source in sources for part in source.with_suffix("").parts}  # it may add to the path
    return {
        top: f"{agent.name}/{source}:{line}"
        for source in sources
        for module, line in _imports(ast.parse((agent / source).read_bytes()))
        if (top := module.partition(".")[0]) not in {*own, *sys.modules} and not find_spec(top)
    }


def _imports(node: ast.AST) -> Iterator[tuple[str, int]]:
    """Not those that are optional, or only for a type checker."""
    match node:
        case ast.Import():
            yield from ((each.name, node.lineno) for each in node.names)
        case ast.ImportFrom(module=str(module), level=0):
            yield module, node.lineno
        case ast.Try() if any(
            each.type and OPTIONAL.search(ast.unparse(each.type)) for each in node.handlers
        ):
            pass
        case ast.If() if "TYPE_CHECKING" in ast.unparse(node.test):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _imports(child)


def _copy(archive: str, sink: Any) -> None:
    with Path(archive).open("rb") as source:
        sink.writelines(source)


def _watch_variables(own: set[str]) -> list[str]:
    """The list grows by each variable that the agent's own code looks for and does not find."""
    unset: list[str] = []
    environ: Any = type(os.environ)
    read = environ.__getitem__

    def watched(self: object, name: str) -> Any:
        try:
            return read(self, name)
        except KeyError:
            callers = (_package(frame) for frame, _ in traceback.walk_stack(sys._getframe(1)))
            if next((each for each in callers if each not in sys.stdlib_module_names), "") in own:
                unset.append(name)
            raise

    environ.__getitem__ = watched
    return unset


def _describe(error: BaseException, own: set[str], lacks_variable: bool) -> dict[str, Any]:
    from finch_agent.sdk.loading import import_trace

    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    raiser = next(name for name in map(_package, reversed(frames)) if name not in sys.stdlib_module_names)
    is_own = raiser in {*own, "finch_agent"} and not (lacks_variable or error.__context__)
    is_missing_file = isinstance(error, FileNotFoundError) and not lacks_variable
    return {
        "error": import_trace(error),
        # Any other OSError may be the network's.
        "certain": isinstance(error, CERTAIN)
        or (is_own and (is_missing_file or not isinstance(error, OSError))),
        "missing": error.name if isinstance(error, ModuleNotFoundError) else None,
    }


def _package(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_bytes())
    Path(given["report"]).write_text(json.dumps(main(given)))
    os._exit(0)  # without waiting for any thread that the agent started
