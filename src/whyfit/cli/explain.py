"""`whyfit explain`."""

from pathlib import Path

import whyfit
from whyfit.cli.file_options import FileOptions
from whyfit.cli.literals import parse_assignments
from whyfit.cli.output import OutputOptions
from whyfit.errors import InputError, escape_control_characters


def run_explain(
    topic: str | None = None,
    /,
    *,
    all: bool = False,
    set: list[str] | None = None,
    data: Path | None = None,
    x: str | None = None,
    y: str | None = None,
    file_options: FileOptions = FileOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Learn an idea from arithmetic that you can check.

    Parameters
    ----------
    topic
        A lesson, or a finding's code. Without one, the lessons are listed.
    all
        The whole course; best with --html.
    set
        Change a number in the lesson, as NAME=VALUE. Repeatable.
    data
        Run the lesson on two columns of this table.
    x
        The input column.
    y
        The target column.
    """
    if (all and topic) or (not topic and (set or data)):
        raise InputError("--set and --data need one topic, and --all takes none.")
    if len({data is None, x is None, y is None}) > 1:
        raise InputError("Give --data, --x and --y together.")
    parameters = parse_assignments(set or ())
    if reserved := parameters.keys() & {"topic", "x", "y"}:
        raise InputError(
            f"There is no setting called {reserved.pop()!r}; a lesson's last line lists its own."
        )
    with output.guard_outputs(data):
        if data and x and y:
            from whyfit.io.tables import read_table

            table = read_table(data, y, file_options.to_read_options(), roles={x: "value"})
            parameters.update(x=table.frame[table.find_column(x)], y=table.frame[table.find_column(y)])
            print(*map(escape_control_characters, table.notes))
        result = whyfit.course() if all else whyfit.explain(topic, **parameters)
    output.write_result(result)
