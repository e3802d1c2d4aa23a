"""The benchmark's own agents, each built by the step that `sam build` runs for the agent layer."""

import hashlib
import shutil
from pathlib import Path

from finch_devkit.project.build import artifacts

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
# The targets for a turn were set on that release's sample agent, which never changes.
SAMPLE = ROOT / "tests/released/4411560"
WORKLOAD, FRAMEWORK, LARGE, ORDER = (HERE / name for name in ("workload", "framework", "large", "order"))
PICTURE, OTHERS = HERE / "picture", HERE / "others"
SHELF = ROOT / ".aws-sam/bench"


def agent_layer(python: Path, code: Path, pins: str = "") -> Path:
    """`pins` names a file in requirements/bench. The archive, if it needs one, is beside the layer.

    A build is kept until its pins or its code change, since the largest takes minutes.
    """
    files = {path.name: path.read_bytes() for path in sorted(code.glob("*.py"))}
    files["requirements.txt"] = (ROOT / f"requirements/bench/{pins}.txt").read_bytes() if pins else b""
    builder = [path.read_bytes() for path in sorted(Path(artifacts.__file__).parent.glob("*.py"))]
    inputs = files, builder, (ROOT / artifacts.RUNTIME_PINS).read_bytes()
    home = SHELF / f"{code.name}-{pins}"
    out = home / hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    if not (out / "python" / artifacts.MANIFEST).exists():  # which the build writes last
        shutil.rmtree(home, ignore_errors=True)
        (home / "agent").mkdir(parents=True)
        for name, content in files.items():
            (home / "agent" / name).write_bytes(content)
        for part in ("layers", "functions"):
            (home / part).symlink_to(ROOT / part)
        artifacts.agent_layer(home, out, python, archives=out)
    return out / "python"
