"""Which of the programs that a command runs are on this machine, and will not be on Lambda.

A command runs more than its first word: a shell's script, the program after `env`, the interpreter that a
`#!` line names. What is not on this machine either is left to fail by itself.
"""

import re
import shlex
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile
from pathlib import Path

from finch_devkit.project.build import requirements
from finch_devkit.project.build.contents import Contents
from finch_devkit.project.build.interpreter import NAME
from finch_devkit.project.build.package_json import MODULES

# Lambda's image is Amazon Linux 2023 minimal. These are the programs of its packages bash, coreutils-single,
# curl-minimal, gawk, glibc, gnupg2-minimal, grep, libxml2, rpm and sed.
SYSTEM = """
    [ arch awk b2sum base32 base64 basename basenc bash cat chcon chgrp chmod chown chroot cksum comm cp
    csplit curl cut date dd df dir dircolors dirname du echo egrep env expand expr factor false fgrep fmt
    fold gawk getconf getent gpg grep groups head hostid iconv id install join ldconfig ldd link ln locale
    logname ls md5sum mkdir mkfifo mknod mktemp mv nice nl nohup nproc numfmt od paste pathchk pinky pr
    printenv printf ptx pwd readlink realpath rm rmdir rpm runcon sed seq sh sha1sum sha224sum sha256sum
    sha384sum sha512sum shred shuf sleep sort split stat stdbuf stty sum sync tac tail tee test timeout
    touch tr true truncate tsort tty uname unexpand uniq unlink users vdir wc who whoami xmllint yes
"""
SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/sbin", "/usr/sbin")
PYTHONS = ("python", "python3", NAME, "pip", "pip3")  # so only by name, and with one of these on PATH:
PYTHONS_FOLDERS = {"/var/lang/bin", sysconfig.get_path("scripts")}  # Lambda's, and what stands for it here

SHELLS = ("sh", "bash")
LAUNCHERS = ("env", "nice", "nohup", "stdbuf", "timeout")
NO_PROGRAM = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)  # a launcher's own arguments
BEFORE_A_COMMAND = re.compile(r"[!{]|if|then|elif|else|while|until|do|time|exec|command|\w+=.*", re.DOTALL)
BUILT_IN = ("cd", "kill", "read", "type", "ulimit", "umask", "wait")  # some machines have these as files too
HERE_DOCUMENT = re.compile(r"(?ms)<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?^\t*\1$")
COMMENT = re.compile(r"(?m)^\s*#.*")
SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
LOOKED_FOR = re.compile(r"\b(?:command\s+-v|type|hash)\s+([\w.+-]+)")
GIVES_UP = re.compile(r"\|\|(?=\s*(?:[{(][^})]*)?\b(?:exit(?! 0)|false)\b)")
SCRIPT_BYTES = 2**16

NODE = "List its Node packages in agent/package.json, and run `make lock-agent setup`. Node comes with them."
MENDS = {
    r"site-packages/.*": "Add its package to agent/requirements.in, and run `make lock-agent setup`.",
    r"node|nodejs|npm|npx": NODE,
    r"ffmpeg": "Add imageio-ffmpeg to agent/requirements.in, and run imageio_ffmpeg.get_ffmpeg_exe().",
    r"uvx?|pipx": "Add the package that it runs to agent/requirements.in, and start that one's own program.",
    r"(?:python|pip)[\d.]*": "Run sys.executable. A script needs #!/usr/bin/env python3, and your PATH.",
    r"(?i:[^/]*(?:chrom|firefox|webkit|gecko|msedge)[^/]*)": "Connect to a browser that runs elsewhere.",
}
ANY_MEND = (
    "Add a package that brings it to agent/requirements.in, or put a Linux x86_64 build of it in agent/."
)

TEMPORARY = Path(tempfile.gettempdir()).resolve()
BEGAN = time.time() - time.process_time()  # this process, or a little after


def not_on_lambda(program: str) -> str:
    mends = (mend for names, mend in MENDS.items() if re.fullmatch(f"(?:.*/)?(?:{names})", program))
    mend = next(mends, ANY_MEND)
    return f"This will fail on Lambda, which does not have {program}. {mend} See docs/packages.md."


class Programs:
    """For one command, since what is installed may change while `dev` runs."""

    def __init__(self, contents: Contents, path: str, cwd: Path) -> None:
        self._contents, self._path, self._cwd = contents, path, cwd
        self._agent = contents.folder.resolve()
        self._read: set[Path] = set()

    def missing(self, words: Sequence[str]) -> Iterator[str]:
        if not words or not (file := self._find(words[0])):
            return
        name, arguments = words[0].rpartition("/")[2], words[1:]
        if not self._is_lambdas(words[0], name):
            yield from self._missing_for(file) if self._is_deployed(file) else [words[0]]
        elif name in LAUNCHERS:
            yield from self.missing(list(dropwhile(NO_PROGRAM.fullmatch, arguments)))
        elif name in SHELLS and (rest := list(dropwhile(NO_PROGRAM.fullmatch, arguments))):
            is_inline = any(re.fullmatch(r"-\w*c\w*", each) for each in arguments[: -len(rest)])
            yield from self._missing_in(rest[0] if is_inline else self._text_of(self._cwd / rest[0]))

    def _find(self, word: str) -> Path | None:
        found = shutil.which(str(self._cwd / word) if "/" in word else word, path=self._path)
        return Path(found) if found else None

    def _is_lambdas(self, word: str, name: str) -> bool:
        is_by_name = word in (name, shutil.which(name, path=self._path))
        if name in SYSTEM.split():
            return is_by_name or word.rpartition("/")[0] in SYSTEM_FOLDERS
        is_on_path = not PYTHONS_FOLDERS.isdisjoint(self._path.split(":"))
        return word == sys.executable or (is_by_name and is_on_path and name in PYTHONS)

    def _is_deployed(self, file: Path) -> bool:
        """A program that a test or the order has just made counts too."""
        place, real = file.parent.resolve() / file.name, file.resolve()
        if place.is_relative_to(self._agent):
            inside = place.relative_to(self._agent)
            is_nodes = inside.parts[0] == MODULES and self._contents.node is not None
            if is_nodes or inside in self._contents.shipped or inside.parts[0] == "tests":
                return True
        elif place.is_relative_to(TEMPORARY) and place.lstat().st_ctime >= BEGAN:
            return True
        if real.is_relative_to((self._agent / MODULES).resolve()):
            return self._contents.node is not None
        if not (self._agent / "requirements.txt").is_file():  # a loose app.py may use any package
            homes = (Path(each).resolve() for each in (*sys.path, sysconfig.get_path("scripts")))
            if any(place.is_relative_to(home) for home in homes if not self._agent.is_relative_to(home)):
                return True
        return real in self._own or any(map(real.is_relative_to, self._packaged(file.name)))

    @cached_property
    def _own(self) -> set[Path]:
        """Links in agent/ are deployed as what they lead to."""
        return {(self._agent / path).resolve() for path in self._contents.shipped}

    def _packaged(self, name: str) -> Iterator[Path]:
        """The pinned packages' files of this name, and the folders of those that are local."""
        for package in requirements.installed(self._agent, sys.path):
            yield from filter(None, [requirements.source_of(package)])
            for entry in re.findall(
                rf"(?m)^((?:[^,\n]*/)?{re.escape(name)}),", package.read_text("RECORD") or ""
            ):
                yield Path(str(package.locate_file(entry))).resolve()

    def _missing_for(self, script: Path) -> Iterator[str]:
        """What a deployed script needs. A package's is pointed at Lambda's Python by the build."""
        first, _, rest = self._text_of(script).partition("\n")
        if not first.startswith("#!") or not (words := first[2:].split()):
            return
        is_own = script.resolve() in self._own
        if is_own or "python" not in words[0]:
            yield from self.missing(words)
        if is_own and any(word.rpartition("/")[2] in SHELLS for word in words):
            yield from self._missing_in(rest)

    def _text_of(self, script: Path) -> str:
        """Once only, since scripts may run each other. A pipe must be left for the program to read."""
        if script in self._read or not script.is_file():
            return ""
        self._read.add(script)
        with script.open("rb") as file:
            return file.read(SCRIPT_BYTES).decode(errors="replace")

    def _missing_in(self, script: str) -> Iterator[str]:
        spared = {*BUILT_IN, *LOOKED_FOR.findall(script), *re.findall(r"([\w-]+)\s*\(\)", script)}
        for words in _commands(script):
            if words and words[0] not in spared:
                yield from self.missing(words)


def _commands(script: str) -> Iterator[list[str]]:
    """A shell script's commands, less those with a fallback, as far as can be told without running it."""
    script = COMMENT.sub("", HERE_DOCUMENT.sub(r"\2", script.replace("\\\n", "")))
    lexer = shlex.shlex(GIVES_UP.sub(";", f"{script}\n"), posix=True, punctuation_chars=";&|()`\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    words: list[str] = []
    chain: list[list[str]] = []  # the commands for which a `||` would stand in
    with suppress(ValueError):  # a quote that is never closed
        for word in lexer:
            if word and not word.strip(lexer.punctuation_chars):
                chain.append(list(dropwhile(BEFORE_A_COMMAND.fullmatch, words)))
                words = []
                if "||" in word:
                    chain = []
                elif re.match(r"[)`]*[;\n]", word):
                    yield from chain
                    chain = []
            else:
                words.append(word)
    yield from chain
    for quoted in re.findall(r"""'[^']*'|"((?:\\.|[^"\\])*)\"""", script):
        for inner in SUBSTITUTION.findall(quoted):
            yield from _commands("".join(inner))
