import subprocess
import sys

WORKER_SCRIPT = """
import sys, time
from vrd.runtime.child_processes import exit_with_parent

exit_with_parent(int(sys.argv[1]))
time.sleep(1)
print("working", flush=True)
time.sleep(100)
"""


def test_worker_exits_with_given_process_that_is_not_its_direct_parent():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        worker = subprocess.Popen([sys.executable, "-c", WORKER_SCRIPT, str(parent.pid)], stdout=subprocess.PIPE)
        first_line = worker.stdout.readline()
        parent.kill()  # not reaped yet, so it is a zombie
        worker.communicate(timeout=60)
    assert (first_line.strip(), worker.returncode) == (b"working", 1)
