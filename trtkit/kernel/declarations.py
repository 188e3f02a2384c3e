"""C++ text cut into its top-level declarations, by matching brackets. This is no full parser."""

import re
from dataclasses import dataclass
from functools import cached_property

from trtkit.kernel.source import blank_directives, only_code

_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ATTRIBUTE = re.compile(
    r"\b(?:__launch_bounds__|__maxnreg__|__cluster_dims__|__align__|alignas|__attribute__|"
    rf"__declspec)\s*{_PARENTHESES}|\[\[.*?\]\]"
)
_SCOPE = re.compile(r"\s*(?:extern|(?:inline\s+)?namespace\s*([\w:]*))\s*")
_ON_DEVICE = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
_NOT_A_FUNCTION = re.compile(r"\s*(?:typedef|using|static_assert)\b")


@dataclass(frozen=True)
class Declaration:
    """A function, type, variable or `using`, and where it lies in the text."""

    start: int
    code: str  # without comments, strings and #pragma
    namespace: str  # such as "outer::inner::"

    @property
    def end(self) -> int:
        """The offset just after it."""
        return self.start + len(self.code)

    @cached_property
    def words(self) -> frozenset[str]:
        """Every name that it mentions."""
        return frozenset(re.findall(r"[A-Za-z_]\w*", self.code))

    @property
    def on_device(self) -> bool:
        """Whether it has one of CUDA's marks, such as __device__."""
        return bool(self.words & _ON_DEVICE)

    @property
    def template(self) -> list[str] | None:
        """Its template parameters, or None if it is no template."""
        return self._parts[0]

    @property
    def head(self) -> str:
        """What comes before its body, without attributes and template parameters."""
        return self._parts[1].partition("{")[0]

    @property
    def is_constexpr(self) -> bool:
        """Whether it can be worked out while compiling, and so serves a kernel with no mark."""
        return bool(re.search(r"\bconstexpr\b", self.head))

    @property
    def has_body(self) -> bool:
        """Whether it ends in braces, as the definition of a function does."""
        return self.code.endswith("}")

    @cached_property
    def function(self) -> str | None:
        """The name of the function that it declares, if it declares one."""
        before, parenthesis, _ = self.head.partition("(")
        if not parenthesis or _NOT_A_FUNCTION.match(before):
            return None
        if re.search(r"\boperator\b", before):
            return "operator"
        name = re.search(r"((?:\w+::)*~?\w+)\s*$", _outside_brackets(before))
        return name[1] if name and "=" not in before else None

    @property
    def parameters(self) -> list[str]:
        """A function's parameters, as written."""
        found = re.search(_PARENTHESES, self._parts[1])
        return split_at_commas(found[0][1:-1]) if found else []

    @cached_property
    def names(self) -> frozenset[str]:
        """The names that it gives a meaning to."""
        if self.function:
            return frozenset([self.function])
        text = self._parts[1]
        without_bases = re.sub(r"^([^{=]*?)(?<!:):(?!:)[^{;]*", r"\1", text)
        without_values = re.sub(r"=[^,;]*", "", _outside_brackets(without_bases))
        names = re.findall(r"(\w+)\s*[,;]", without_values)
        names += re.findall(r"^\s*typedef[^{]*?\(\s*\*\s*(\w+)", text)
        names += re.findall(r"\b(?:struct|class|union|enum(?:\s+class)?)\s+(\w+)", self.head)
        if re.search(r"\benum\b(?!\s+class)", self.head):
            names += re.findall(r"[{,]\s*(\w+)", text)
        return frozenset(names)

    @cached_property
    def _parts(self) -> tuple[list[str] | None, str]:
        text = _ATTRIBUTE.sub(" ", self.code)
        opening = re.match(r"\s*template\s*<", text)
        if not opening:
            return None, text
        rest = text[opening.end() - 1 :]
        end = len(rest) - len(_outside_brackets(rest).lstrip())
        return split_at_commas(rest[:end].strip()[1:-1]), rest[end:]


def declarations_in(text: str) -> list[Declaration]:
    """The declarations, inside namespaces too. There are none if the brackets do not match."""
    code = blank_directives(only_code(text))
    declarations: list[Declaration] = []
    scopes: list[str] = []
    start = depth = 0
    for mark in re.finditer(r"[{}();]", code):
        if depth == 0 and mark[0] == "{" and (scope := _SCOPE.fullmatch(code, start, mark.start())):
            scopes.append(f"{scope[1]}::" if scope[1] else "")
            start = mark.end()
            continue
        if depth == 0 and mark[0] == "}" and scopes:
            scopes.pop()
            start = mark.end()
            continue
        depth += (mark[0] in "{(") - (mark[0] in "})")
        if depth < 0:
            return []
        if depth == 0 and mark[0] in ";}":
            declaration = Declaration(start, code[start : mark.end()], "".join(scopes))
            goes_on = code[mark.end() :].lstrip().startswith((",", "{"))  # after `: member{1}`
            if mark[0] == ";" or (declaration.function and not goes_on):
                declarations.append(declaration)
                start = mark.end()
    return [] if depth or scopes else declarations


def split_at_commas(text: str) -> list[str]:
    """The items of a list, each on one line. Commas inside brackets do not count."""
    commas = [found.start() for found in re.finditer(",", _outside_brackets(text))]
    bounds = zip([-1, *commas], [*commas, len(text)], strict=True)
    items = [" ".join(text[comma + 1 : end].split()) for comma, end in bounds]
    return [item for item in items if item]


def _outside_brackets(text: str) -> str:
    """`text` with spaces in place of brackets of all four kinds, and of what is in them."""
    for innermost in (r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}", r"<[^<>]*>"):
        count = 1
        while count:
            text, count = re.subn(innermost, lambda found: " " * len(found[0]), text)
    return text
