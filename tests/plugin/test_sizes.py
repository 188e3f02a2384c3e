"""One expression, worked out later, gives what the rule gives for plain numbers."""

from trtkit.plugin import ceil_div, maximum, minimum
from trtkit.plugin.sizes import AsInts, Axis, evaluate

SIZES = [(a, b) for a in (0, 1, 7, 12) for b in (1, 5)]


def rule(a, b):
    return [(a - 9) // b, ceil_div(3 - a, b), -a % b, 2 * minimum(a, b) + maximum(1, a), 40 // b - 7 % b]


def test_symbols_evaluate_to_the_same_ints():
    symbols = rule(Axis(0, 1), Axis(1, 0))
    for a, b in SIZES:
        assert [evaluate(each, AsInts([(99, a), (b,)])) for each in symbols] == rule(a, b)
