"""The `weir` command of a pip install. It stands outside the package, so as not to import NumPy."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "weir", "bin", "weir")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited.
    os.execv(program, [program, *sys.argv[1:]])
