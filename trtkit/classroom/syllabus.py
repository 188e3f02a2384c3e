"""The notebooks in the order of the course, with their exercises."""

import re
from dataclasses import dataclass
from functools import cache

from trtkit.files import bundled

# Each notebook, with those that it builds on. A released notebook keeps its number, so the
# course's order is that of these lines.
BUILDS_ON: dict[int, tuple[int, ...]] = {
    0: (),
    1: (0,),
    2: (1,),
    3: (2,),
    14: (2,),
    15: (3, 14),
    16: (15,),
    4: (2,),
    5: (4,),
    6: (4,),
    7: (4,),
    8: (4,),
    9: (6,),
    10: (2,),
    11: (10,),
    19: (5, 7, 11),
    20: (19,),
    12: (7, 9),
    17: (12,),
    13: (15,),
}


@dataclass(frozen=True)
class Lesson:
    """One notebook: its number, its file's name, its heading and the names of its exercises."""

    number: int
    notebook: str
    title: str
    exercises: tuple[str, ...]


@cache
def lessons() -> tuple[Lesson, ...]:
    """Return every lesson, in the order of the course."""
    found = []
    for number in BUILDS_ON:
        (path,) = bundled("notebooks").glob(f"source/{number:02}_*.md")
        text = path.read_text(encoding="utf-8")
        title = text.partition("\n")[0].removeprefix("# ")
        exercises = tuple(re.findall(r'exercise\("(\w+)"', text))
        found.append(Lesson(number, f"{path.stem}.ipynb", title, exercises))
    return tuple(found)


def exercise_names() -> list[str]:
    """Return every exercise, in the order in which a learner meets them."""
    return [name for lesson in lessons() for name in lesson.exercises]
