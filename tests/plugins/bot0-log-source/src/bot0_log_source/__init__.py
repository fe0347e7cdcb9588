"""A bot0 source that fires on each line appended to a log file."""

from pathlib import Path
from typing import Annotated

from bot0_dagster.models.options import Option
from bot0_dagster.sources.polling.options import DetectorSource
from bot0_dagster.sources.polling.poll_failures import SourceUnavailableError


class LogFileSource(DetectorSource):
    kind = "logfile"
    summary = "Fires on each line that is appended to a file."
    primary_option = "log_file"

    log_file: Annotated[str, Option("The log to follow.", "FILE", is_path=True, outdates_state=True)]
    max_lines: Annotated[int, Option("The most lines to read in one poll.", "N")] = 1000

    @property
    def reads_local_files(self):
        return True

    def detect_events(self, context):
        try:
            lines = Path(self.log_file).read_text().splitlines()
        except FileNotFoundError:
            raise SourceUnavailableError(f"{self.log_file} does not exist.") from None
        start = context.state.get("line_count", 0)
        new_lines = lines[start : start + self.max_lines]
        for line in new_lines:
            context.emit_event("new_line", {"line": line})
        return {"line_count": start + len(new_lines)}
