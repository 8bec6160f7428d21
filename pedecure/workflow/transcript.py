"""What a run said, kept for its log file and its report."""

import logging
from typing import Self

_package_log = logging.getLogger("pedecure")


class Transcript(logging.Handler):
    """A context that records the package's messages, apart from progress."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "pedecure.progress":
            self.records.append(record)

    def __enter__(self) -> Self:
        self._earlier_level = _package_log.level
        _package_log.setLevel(min(_package_log.getEffectiveLevel(), logging.INFO))
        _package_log.addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        _package_log.removeHandler(self)
        _package_log.setLevel(self._earlier_level)

    def file(self, name: str) -> tuple[str, bytes]:
        text = "".join(f"{record.getMessage()}\n" for record in self.records)
        return f"logs/desc-{name}_log.txt", text.encode(errors="replace")
