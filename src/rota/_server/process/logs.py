"""The server's log, as lines for people or for programs."""

import json
import logging
from datetime import UTC, datetime

from rota._api.startup import LogFormat

_FIELDS = ("job", "attempt", "user", "project", "node", "nodes")  # all that is taken from a call's `extra`


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{name: value for name in _FIELDS if (value := getattr(record, name, None)) is not None},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_to_stderr(form: LogFormat) -> None:
    handler = logging.StreamHandler()
    if form is LogFormat.JSON:
        handler.setFormatter(JsonLines())
        logging.captureWarnings(True)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING, handlers=[handler])
    logging.getLogger("rota").setLevel(logging.INFO)
