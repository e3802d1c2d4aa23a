"""Moves a thin project to another version of finch-agent.

The project's pin says which version its files came from, so that version is the base of the merge. Nothing is
written until both versions have been fetched and every file merged. The pin is written last, so an upgrade
that is killed half way can simply be run again.
"""

import subprocess
from pathlib import Path
from typing import NamedTuple

from finch_devkit.problem import Problem
from finch_devkit.project.thin import files
from finch_devkit.project.thin.merging import MARKER, merge
from finch_devkit.project.thin.package import NAME, PIN, File, Package, fetch, requirement_for

THE_OWNERS = ("agent/", "samconfig.toml", "README.md")
READ_BY_SETUP = ("Makefile", "pyproject.toml", "requirements/")


class Upgrade(NamedTuple):
    old: Package
    new: Package
    changed: list[str]
    conflicts: list[str]


def upgrade(root: Path, source: str | None) -> Upgrade:
    if (root / "devkit" / "finch_devkit").is_dir() or not (root / PIN).is_file():
        raise Problem(
            "This project is a whole copy of the template, which git brings up to date: "
            'see "Upgrading" in docs/deploying.md.'
        )
    wanted = None if source is None else requirement_for(source)
    old = fetch("--requirement", PIN, cwd=root)
    if not (wanted := wanted or old.repository):
        raise Problem("This project keeps a wheel, so say where the new version is: a wheel or a git URL.")
    new = fetch(wanted)
    if new.is_older_than(old):
        raise Problem(f"That is {NAME} {new}, which is older than this project's {old}.")
    if new == old:
        return Upgrade(old, new, [], [])
    changes, conflicts = _merge(root, old, new)
    changes |= {**dict.fromkeys(old.pin().keys() - (pin := new.pin()).keys()), **pin}
    # With a conflict in one of these, `make setup` has to wait for the owner.
    _apply(root, changes, set_up=not any(name.startswith(READ_BY_SETUP) for name in conflicts))
    return Upgrade(old, new, sorted(changes), list(conflicts.values()))


def _merge(root: Path, old: Package, new: Package) -> tuple[dict[str, File | None], dict[str, str]]:
    changes, conflicts, base, theirs = {}, {}, old.base_for(new), new.project
    for name in sorted(each for each in base | theirs if not each.startswith(THE_OWNERS)):
        if (ours := files.read(root / name)) and MARKER in ours.content:
            raise Problem(f"{name} still has a conflict from the last upgrade. Resolve that first.")
        file, conflict = merge(name, ours, base.get(name), theirs.get(name), f"{NAME} {new}")
        if file != ours:
            changes[name] = file
        if conflict:
            conflicts[name] = conflict
    return changes, conflicts


def _apply(root: Path, changes: dict[str, File | None], set_up: bool) -> None:
    try:
        with files.changed(root, changes):
            if set_up and (failure := _set_up(root)):
                raise Problem(f"`make setup` fails with the new version:\n{failure}")
    except BaseException:
        _set_up(root)  # .venv may have some of the new version
        raise


def _set_up(root: Path) -> str:
    """Returns why it failed."""
    done = subprocess.run(["make", "--silent", "setup"], cwd=root, stderr=subprocess.PIPE, check=False)
    return done.stderr.decode(errors="replace").strip() if done.returncode else ""
