"""The page of a course: the list of topics, or every lesson in full."""

from whyfit.lessons.result import Course
from whyfit.reporting.lesson_blocks import Chapter, ChapterLink, TableOfContents
from whyfit.reporting.views import lesson
from whyfit.results.blocks import Page, Paragraph, Table

TITLE = "Why models fit as they do"


def build_page(course: Course, full: bool) -> Page:
    if course.lessons and full:
        links = [None, *(ChapterLink(chapter.topic, chapter.title) for chapter in course.lessons), None]
        chapters = [
            Chapter(chapter.topic, chapter.title, lesson.build_lesson_body(chapter), previous, following)
            for chapter, previous, following in zip(course.lessons, links, links[2:], strict=False)
        ]
        return Page(TITLE, [TableOfContents(course.topics), *chapters])
    rows = [
        (str(number), f"`{topic}`", title) for number, (topic, title) in enumerate(course.topics.items(), 1)
    ]
    return Page(
        TITLE,
        [
            Table(("", "Topic", "Lesson"), rows, "rll"),
            Paragraph(
                "Read one with `whyfit explain TOPIC`; a finding's code works too. "
                "`--all --html FILE` writes them all.",
                "muted",
            ),
        ],
    )
