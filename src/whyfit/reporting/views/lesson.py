"""The page of one lesson."""

from itertools import pairwise

from whyfit.lessons import TOPICS
from whyfit.lessons.result import Lesson
from whyfit.reporting import lesson_blocks  # noqa: F401 (registers how they are drawn)
from whyfit.results.blocks import Page, Paragraph
from whyfit.stats.estimate import format_names


def build_page(lesson: Lesson, full: bool) -> Page:
    return Page(lesson.title, [*build_lesson_body(lesson), _build_navigation(lesson.topic)])


def build_lesson_body(lesson: Lesson) -> list[object]:
    """Return the blocks of `lesson` and a note on its settings, without navigation."""
    if not lesson.settings:
        return list(lesson.blocks)
    settings = [f"{name}={value:g}" for name, value in lesson.settings.items()]
    settings_note = (
        f"These numbers come from {format_names(settings)}. To change one, edit "
        f"`whyfit explain {lesson.topic} --set {settings[-1]}`, or in Python "
        f'`whyfit.explain("{lesson.topic}", {settings[-1]})`.'
    )
    return [*lesson.blocks, Paragraph(settings_note, "muted")]


def _build_navigation(topic: str) -> Paragraph:
    """Return a paragraph with the commands for the lessons before and after `topic`."""
    links = [
        f"Previous: `whyfit explain {previous}`."
        for previous, current in pairwise(TOPICS)
        if current == topic
    ]
    links += [
        f"Next: `whyfit explain {following}`." for current, following in pairwise(TOPICS) if current == topic
    ]
    return Paragraph(" ".join([*links, "Contents: `whyfit explain`."]), "muted")
