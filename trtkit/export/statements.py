"""A tree as the lines of a C++ function's body."""

import textwrap

from trtkit.export.spelling import COLUMNS, text_literal, wrapped
from trtkit.export.trees import Answer, Let, Refusal, Tree

STEP = 4


def body(tree: Tree, indent: int) -> list[str]:
    """The lines, for a function whose body starts at that column. Every way out returns."""
    if isinstance(tree, Answer):
        return [line for statement in tree.statements for line in wrapped(statement, indent)]
    if isinstance(tree, Refusal):
        return _refusal(tree.why, indent)
    if isinstance(tree, Let):
        return [*wrapped(tree.statement, indent), *body(tree.rest, indent)]
    *opening, last = wrapped(f"if ({tree.cpp})", indent + len(" {"))
    inner = body(tree.yes, indent + STEP)
    nested = [" " * STEP + line for line in inner]
    if len(inner) > 1:
        lines = [*opening, last + " {", *nested, "}"]
    elif opening or indent + len(f"{last} {inner[0]}") > COLUMNS:
        lines = [*opening, last, *nested]
    else:
        lines = [f"{last} {inner[0]}"]
    return lines + body(tree.no, indent)


def _refusal(why: str, indent: int) -> list[str]:
    width = COLUMNS - indent - len('refuse("");')
    width -= len(text_literal(why)) - len(f'"{why}"')  # escapes are longer
    pieces = textwrap.wrap(why, max(width, 20), drop_whitespace=False) or [""]
    lines = [f"{'' if n else 'refuse(':7}{text_literal(each)}" for n, each in enumerate(pieces)]
    return [*lines[:-1], f"{lines[-1]});"]
