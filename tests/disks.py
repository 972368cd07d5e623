import resource
from contextlib import contextmanager


@contextmanager
def simulate_full_disk(max_file_bytes):
    """Simulate a full disk: this process cannot write a file larger than `max_file_bytes` bytes."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
