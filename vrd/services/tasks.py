"""The evaluation tasks. `vrd --help` imports this module, so it must import nothing slow."""

from vrd.errors import VrdError
from vrd.vision.evaluation.tasks import Task

__all__ = ["Task"]


def parse_task(name: str | None) -> Task | None:
    if name and name not in list(Task):
        raise VrdError(f"there is no task '{name}'; choose from: {', '.join(Task)}")
    return Task(name) if name else None
