"""The command under a fault: the client of server.c."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from conftest import THOROUGH

MEMORY = "no memory left|Cannot allocate memory|the system refused|cannot start a thread"
RUNTIME = re.compile(r"weir_faulty|libc[.-]|libstdc\+\+|libgcc|libasan|libpthread|linux-vdso|^\[")


def spread(items, count):
    """All of them in a thorough run, and otherwise some, evenly spaced from first to last."""
    items = list(items)
    if THOROUGH or len(items) <= count:
        return items
    return [items[i * (len(items) - 1) // (count - 1)] for i in range(count)]


@dataclass
class Outcome:
    code: int  # Or minus a signal.
    stdout: str
    stderr: str
    log: str
    crash: str

    @property
    def crashed_in(self):
        """The library nearest to the crash, past those that only report or carry it."""
        frames = (frame for frame in self.crash.splitlines() if not RUNTIME.search(frame))
        return re.match(r"[a-z]*", os.path.basename(next(frames, "").partition("(")[0]))[0]

    def __str__(self):
        return f"exit {self.code}: {self.stderr}\nstruck at:\n{self.log}\ncrash:\n{self.crash}"


class Server:
    """`room` is for its own files."""

    def __init__(self, program, room):
        self.room = room
        self.process = subprocess.Popen(
            [program],
            cwd=room,
            # What a sanitizer finds is then a crash, and is laid to the library that it is in.
            env=os.environ
            | {"LD_BIND_NOW": "1", "ASAN_OPTIONS": "abort_on_error=1:intercept_tls_get_addr=0"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, *words, meanwhile=None):
        """`meanwhile` is called if the command stalls."""
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        while os.WIFSTOPPED(status := int(self.process.stdout.readline())):
            try:
                meanwhile()
            finally:
                print(file=self.process.stdin, flush=True)
        code = os.waitstatus_to_exitcode(status)
        names = ("stdout", "stderr", "log", "crash")
        return Outcome(code, *((self.room / name).read_text(errors="replace") for name in names))


@dataclass
class Faulty:
    """Runs commands in a folder."""

    server: Server
    folder: Path
    lacks_exchange: bool = False  # As NFS does.

    def __call__(self, command, fault="none", number=0, meanwhile=None):
        variable = "LACKS_EXCHANGE=1" if self.lacks_exchange else "HAS_EXCHANGE=1"
        words = self.folder, variable, fault, number, "weir", *command.split()
        return self.server.run(*words, meanwhile=meanwhile)

    def succeeds(self, command, *fault):
        outcome = self(command, *fault)
        assert outcome.code == 0, f"{command}: {outcome}"
        return outcome
