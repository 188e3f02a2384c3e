"""The paths through the course: the documents, the minutes and the links agree with the syllabus."""

import itertools
import re

import pytest

from tests.support import ROOT
from trtkit.classroom.syllabus import BUILDS_ON, lessons

PATHS = {
    "A first half day": (0, 1, 2, 4, 6, 9),
    "TensorRT plugins": (0, 1, 2, 3, 14, 15, 16, 4, 6, 7, 9, 12, 17, 13),
    "Fast kernels": (0, 1, 2, 4, 5, 7, 10, 11, 19, 20),
}
LESSONS = {lesson.number: lesson for lesson in lessons()}
TEXTS = {n: (ROOT / "notebooks/source" / each.notebook).with_suffix(".md").read_text() for n, each in LESSONS.items()}
README, WORKSHOP = ((ROOT / name).read_text() for name in ("README.md", "docs/workshop.md"))
LAST_PAGE = "[Without the kit](without_the_kit.ipynb), on the tools that take the kit's place at work"
# Words that a learner cannot guess. A lesson defines one by setting it in italics.
TERMS = """bandwidth, bank conflict, barrier, coalesced, creator, execution context, lane, logit,
occupancy, optimization profile, plan, sector, shared memory, staged, stream, strongly typed, tactic,
tensor core, warp, workspace"""
each_lesson = pytest.mark.parametrize("number", LESSONS)
each_path = pytest.mark.parametrize("path", PATHS)


def minutes(number):
    amount, unit = re.search(r"^In \*\*(\d+) (minutes|hours)\*\*", TEXTS[number], re.M).groups()
    return int(amount) * (60 if unit == "hours" else 1)


def needed_by(number):
    """The lesson itself, and all that it builds on."""
    return {number}.union(*map(needed_by, BUILDS_ON[number]))


def prose(number):
    """Its text without its code, its links to the next, and its tables, which may look ahead."""
    text = TEXTS[number].rpartition("\nNext")[0]
    return re.sub(r"```.*?```|^\|[^\n]*", "", text, flags=re.S | re.M)


def ending(number):
    """What the lesson must end with."""
    paths_to = {}
    for name, path in (PATHS | {"The whole course": tuple(LESSONS)}).items():
        if number in path:
            following = LESSONS.get(dict(itertools.pairwise(path)).get(number))
            link = f"[{following.title}]({following.notebook})" if following else LAST_PAGE
            paths_to.setdefault(link, []).append(f"**{name}**")
    if len(paths_to) == 1:
        return f"Next: {link}.\n"
    lines = [f"- {', '.join(names)}: {link}.\n" for link, names in paths_to.items()]
    return "Next, by your path:\n\n" + "".join(lines).replace(
        LAST_PAGE, "ends here. [The tour](00_tour.ipynb) has the others"
    )


@pytest.mark.parametrize("text", [README, WORKSHOP, TEXTS[0]], ids=["README", "workshop", "tour"])
def test_the_three_documents_offer_the_paths(text):
    offered = re.findall(r"^\| ([\w ]+) \| ([\d, ]+) \| (\d+) h (\d+) min \|", text, re.M)
    times = {name: divmod(sum(map(minutes, path)), 60) for name, path in PATHS.items()}
    assert offered == [(name, ", ".join(map(str, path)), *map(str, times[name])) for name, path in PATHS.items()]


def test_the_readme_lists_every_lesson_with_its_minutes():
    listed = re.findall(r"^\| \[(.*)\]\(notebooks/(.*)\) \| (\d+) \|", README, re.M)
    assert listed == [(each.title, each.notebook, str(minutes(n))) for n, each in LESSONS.items()]


@each_path
def test_its_timetable_gives_each_lesson_its_minutes(path):
    section = WORKSHOP.partition(f"### {path}\n")[2].partition("\n#")[0]
    rows = [(60 * int(h) + int(m), what) for h, m, what in re.findall(r"^\| (\d+):(\d+) \| (.*?) \|", section, re.M)]
    given = [(int(what), end - start) for (start, what), (end, _) in itertools.pairwise(rows) if what.isdigit()]
    assert given == [(number, minutes(number)) for number in PATHS[path]]


@each_lesson
def test_a_lesson_ends_with_the_next_on_each_of_its_paths(number):
    assert "Next" + TEXTS[number].rpartition("\nNext")[2] == ending(number)


@pytest.mark.parametrize("path", [*PATHS.values(), tuple(LESSONS)], ids=[*PATHS, "whole"])
def test_a_path_skips_nothing_that_its_lessons_build_on(path):
    assert list(path) == [number for number in LESSONS if number in path]
    for done, number in enumerate(path, start=1):
        assert needed_by(number) <= set(path[:done]), number


@each_lesson
def test_a_lesson_looks_back_only_to_those_that_it_builds_on(number):
    earlier = list(LESSONS)[: list(LESSONS).index(number)]
    lists = re.findall(r"notebooks? (\d+(?:(?:,| and| to) \d+)*)", prose(number), re.I)
    named = set(map(int, re.findall(r"\d+", " ".join(lists))))
    assert named.intersection(earlier) <= needed_by(number)


@each_lesson
def test_a_lesson_uses_only_terms_that_it_defines_or_builds_on(number):
    known = " ".join(map(prose, needed_by(number)))
    used = [term for term in re.split(r",\s", TERMS) if re.search(rf"\b{term}s?\b", prose(number), re.I)]
    assert not [term for term in used if not re.search(rf"\*{term}s?\*", known, re.I)]
