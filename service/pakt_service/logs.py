"""Logs as one JSON object a line, on stderr."""

import json
import logging
import re
from datetime import UTC, datetime

# No message is written to hold a secret. This is for a library's, which may quote a token or a URL.
_SECRETS = re.compile(r"pakt_[0-9a-f]{64}|(?<=://)[^\s/'\"]*@|(?<=password=)\S+")


class JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps({key: _SECRETS.sub("[redacted]", text) for key, text in line.items()})
