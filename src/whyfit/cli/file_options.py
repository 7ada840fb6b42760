"""The options that override what the table reader infers about a file."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cyclopts import Parameter

if TYPE_CHECKING:
    from whyfit.io.tables import ReadOptions


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    sep: str | None = None
    "The character between cells."
    decimal: str | None = None
    "The decimal mark: . or ,"
    encoding: str | None = None
    "If it is not UTF-8, UTF-16 or cp1252."
    date_format: str | None = None
    "Such as %d/%m/%Y."
    sheet: str | None = None
    "The sheet of a workbook."
    no_header: bool = False
    "The first row is data; the columns are called 0, 1, 2 and so on."
    missing: list[str] = field(default_factory=list)
    "Another text that stands for a missing cell. Repeatable."
    text: list[str] = field(default_factory=list)
    "Read this column as text, whatever it holds. Repeatable."

    def to_read_options(self) -> "ReadOptions":
        """Return these options as the reader's `ReadOptions`, whose module imports pandas."""
        from whyfit.io.tables import ReadOptions

        return ReadOptions(**{**vars(self), "missing": tuple(self.missing), "text": tuple(self.text)})
