"""Terminating a child process when its parent is killed."""

import os
import threading
import time
from contextlib import suppress


def exit_with_parent(parent_pid: int) -> None:
    """Exit soon after the process `parent_pid` does. The parent passes its PID, as it may exit before this call."""

    def watch_parent() -> None:
        import psutil

        # Not `os.getppid`: on Windows it never changes, and in a virtual environment it is a launcher's PID.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent_pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()
