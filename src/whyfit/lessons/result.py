"""The result types of `explain` and `course`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from whyfit.lessons.blocks import LessonBlock, NumericCheck
from whyfit.results.base import Result


@dataclass(frozen=True, repr=False)
class Lesson(Result):
    """The blocks of one lesson, the settings it was computed with, and its numeric checks."""

    kind: ClassVar[str] = "lesson"

    topic: str
    title: str
    settings: Mapping[str, float]
    blocks: tuple[LessonBlock, ...]
    checks: tuple[NumericCheck, ...]

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame(map(vars, self.checks)).drop(columns="block")


@dataclass(frozen=True, repr=False)
class Course(Result):
    """The topics in reading order, with their lessons if they were computed."""

    kind: ClassVar[str] = "course"

    topics: Mapping[str, str]
    lessons: tuple[Lesson, ...] = ()

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.topics.items(), columns=["topic", "title"])
