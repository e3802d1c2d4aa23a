"""Whose work a change in the working folder is.

A call's changes are the difference between two looks at the folder. While other branches run, that may hold
their work too. Python says who opens a file for writing, so such a file goes to the call that opened it, or
to none if the handler did, since the handler runs again. What a program wrote, or two calls opened, goes to
each call that saw it change. That is right only if they all finished, so otherwise the replay fails.

A step around the call may have been at work too, in another branch or through a program. If that step runs
again it makes its own changes again, so a file that may be its work is put back only while nothing else
changes it.
"""

from dataclasses import dataclass, field
from typing import Any

from finch_agent.durable.branches import Try, here

Look = dict[str, tuple[int, ...]]  # the signs of a change, for each path. A folder has only its mode


@dataclass(eq=False)
class Edits:
    """One call's, from its first try in this run."""

    keys: tuple[str, ...]  # of the steps that it is inside, and its own
    before: Look
    stored: Look  # how the folder was when they were last stored
    is_stored: bool = False  # otherwise it runs again, and its files are no other call's to store
    others: set[str] = field(default_factory=set)  # the keys of the calls that ran beside it
    own: set[str] = field(default_factory=set)  # the paths that it opened for writing
    foreign: set[str] = field(default_factory=set)  # and those that other code did
    around: dict[Try, int] = field(default_factory=dict)  # for each step: its branches that are no rivals
    programs: list[Any] = field(default_factory=list)  # those that its own code started, and may still run
    has_program: bool = False  # one ran in its time, or an MCP call did, which explains unseen changes
    rivals: set[str] = field(default_factory=set)  # the keys of the calls whose programs ran beside it
    doubted: Look = field(default_factory=dict)  # files that may be its own work, as they were put back

    def paths(self, look: Look) -> set[str]:
        """Those that have changed, unless only other code opened them."""
        changed = {path for path in self.before | look if self.before.get(path) != look.get(path)}
        return changed - (self.foreign - self.own)

    def doubts(self, paths: set[str], look: Look) -> dict[str, Any]:
        """For its archive: the calls beside it, and the step around it, that may have done some of this."""
        unsure = paths - (self.own - self.foreign)
        files = {path for path in unsure if len(look.get(path) or self.before[path]) > 1}
        found: dict[str, Any] = {"shared_with": sorted(self.others) if files else []}
        busy = {each.row.key for each, idle in self.around.items() if each.spawned > idle}
        rivals = self.rivals if self.has_program else self.rivals | busy
        if files - self.own and (places := [n for n, key in enumerate(self.keys[:-1]) if key in rivals]):
            found["doubted"] = dict.fromkeys(sorted(files - self.own), places[0])
        return found

    def leave_out(self, paths: set[str], look: Look) -> None:
        """Another call's row has these as they now are, so only a further change counts."""
        self.foreign -= paths
        kept = {path: signs for path, signs in self.before.items() if path not in paths}
        self.before = kept | {path: look[path] for path in paths if path in look}


class Editors(set[Edits]):
    """Those of the calls that are under way."""

    def enter(self, edits: Edits, is_mcp: bool) -> None:
        """Notes what else is at work. An MCP call's server is the call's own program."""
        branch, edits.has_program = here(), is_mcp
        for each in branch.tries():
            edits.around[each] = each.ended + sum(one.alive for one in branch.lineage() if one.maker)
            branch = each.caller
        for other in self:
            other.has_program |= is_mcp
            if not is_mcp and any(map(_may_run, other.programs)):
                edits.rivals.add(other.keys[-1])
        for other in self.beside(edits.keys):
            edits.has_program |= other.has_program
            edits.others.add(next(key for key in other.keys if key not in edits.keys))
            other.others.add(next(key for key in edits.keys if key not in other.keys))
        self.add(edits)

    def leave(self, edits: Edits) -> None:
        if edits not in self:
            return
        self.remove(edits)
        for other in self.beside(edits.keys) if edits.is_stored else []:
            other.leave_out(edits.own - other.own, edits.stored)

    def beside(self, keys: tuple[str, ...]) -> list[Edits]:
        """All but a call's own, and those of the steps around it."""
        return [each for each in self if each.keys[-1] not in keys]

    def hear_of_write(self, path: str) -> None:
        within = here().within
        for edits in list(self):
            (edits.own if edits.keys[-1] in within else edits.foreign).add(path)

    def hear_of_program(self, program: Any) -> None:
        """A Popen that is about to start."""
        within = here().within
        for edits in list(self):
            edits.has_program = True
            if edits.keys[-1:] == within[-1:]:
                edits.programs = [*filter(_may_run, edits.programs), program]
            edits.rivals.update(within[-1:])


def _may_run(program: Any) -> bool:
    return getattr(program, "returncode", None) is None
