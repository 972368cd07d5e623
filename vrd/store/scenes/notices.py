"""Warnings about a command's side effects on stored photos, aggregated into one line per message."""

import logging
from collections import defaultdict

log = logging.getLogger(__name__)


class Notices:
    def __init__(self) -> None:
        self._photos: dict[str, dict[str, str]] = defaultdict(dict)

    def add_notice(self, message: str, photo: str, key: str | None = None) -> None:
        """`message` continues "3 photo(s), such as `photo`,". Each `key`, by default `photo`, is counted once."""
        self._photos[message][key or photo] = photo

    def discard_notice(self, message: str, key: str) -> None:
        self._photos[message].pop(key, None)

    def log_notices(self) -> None:
        for message, photos in self._photos.items():
            if photos:
                log.warning("%s photo(s), such as %s, %s", f"{len(photos):,}", next(iter(photos.values())), message)
        self._photos.clear()
