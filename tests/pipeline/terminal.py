"""What a command shows in a terminal."""

import os
import pty
import re
import subprocess


def shown_until(weir, arguments, pattern):
    """Kills the command once `pattern` appears. The terminal has no size, so 80 columns count."""
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        weir.command(*arguments), cwd=weir.folder, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        shown = b""
        while not re.search(pattern, shown):
            shown += os.read(screen, 4096)
        process.kill()
    os.close(screen)
    return shown
