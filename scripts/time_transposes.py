"""Time notebook 11's transposes on this machine's GPU, for learners who have none.

python scripts/time_transposes.py        writes data/transposes.json
"""

import dataclasses
import json
import re
from pathlib import Path

from trtkit.kernel import Source
from trtkit.teach import transposes

ROOT = Path(__file__).parents[1]


def lesson_transposes() -> dict[str, Source]:
    """The numbered transposes in the lesson, by name."""
    lesson = (ROOT / "notebooks/source/11_memory.md").read_text(encoding="utf-8")
    cells = re.findall(r"%%cuda (transpose\d)\n(.*?)```", lesson, re.DOTALL)
    return {name: Source(text, name) for name, text in cells}


if __name__ == "__main__":
    times = transposes.time_on_gpu(lesson_transposes())
    text = json.dumps(dataclasses.asdict(times), indent=2)
    (ROOT / "data" / transposes.RECORDED).write_text(text + "\n", encoding="utf-8")
    print(text)
