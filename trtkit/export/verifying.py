"""Hold a translation against the plugin's own Python, before any file is written.

A rule can tell a symbol from a number, with `is` or type(), and so take a way that it never
takes on numbers. This finds out by working the translation out on real inputs.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from trtkit.errors import InputError
from trtkit.export.expressions import Call
from trtkit.export.samples import Sample, launch_line, launches_of, placed
from trtkit.export.translation import Rule, Translation
from trtkit.export.trees import REFUSALS, Refusal, follow
from trtkit.kernel import Launch, Source
from trtkit.plugin import Plugin


def variations(translation: Translation, samples: Sequence[Sample]) -> Iterator[Sample]:
    """The samples' shapes at unaligned addresses, and with other values of the free fields."""
    distinct = {(each.plugin, _signature(each)): each for each in samples}
    for sample in distinct.values():
        yield Sample(sample.plugin, sample.inputs, offset=8)
        for name in sample.plugin.fields:
            if name not in translation.fixed:
                yield from (Sample(each, sample.inputs) for each in _changed(sample.plugin, name))


def verify(translation: Translation, sample: Sample) -> None:
    """Raise ExportError unless every rule's C++ stands for what its Python gives."""
    try:
        call = placed(sample)
    except InputError:
        return
    count = sample.plugin.num_inputs
    written = [each for each in call.tensors[count:] if each]
    outputs = written[: sample.plugin.num_outputs]
    scratch = written[len(written) - len(translation.scratch_rules) :]
    agree = partial(_require_agreement, translation, call)
    agree(translation.validate, None)
    agree(translation.dtype_rule, [each.dtype for each in outputs])
    agree(translation.shape_rule, [each.shape for each in outputs])
    for rule, tensor in zip(translation.scratch_rules, scratch, strict=True):
        agree(rule, [tensor.shape])
    for rule, tactic in zip(translation.launch_rules, translation.tactics, strict=True):
        lines = partial(_lines, tactic.source, call)
        try:
            expected = lines(launches_of(call, tactic))
        except REFUSALS:
            continue
        agree(rule, expected, lines)


def _require_agreement(
    translation: Translation,
    call: Call,
    rule: Rule,
    expected: object,
    shown: Callable[..., object] = lambda value: value,
) -> None:
    place = None
    try:
        end = follow(rule.tree, call)
        if isinstance(end, Refusal):
            found = f"the error {end.why!r}"
            place = end.place
        elif (found := shown(end.compute(call))) == expected:  # type: ignore[assignment]
            return
    except REFUSALS as error:
        found = f"the error {str(error)!r}"
    shapes = [each and each.shape for each in call.tensors[: call.plugin.num_inputs]]
    why = (
        f"for {call.plugin} and {shapes} it gives {expected}, but on symbols {found}. "
        "A rule must not use `is` or type() on sizes and fields, nor depend on anything else"
    )
    raise translation.error(why, place, rule.method)


def _lines(source: Source, call: Call, launches: list[Launch] | None) -> list[str] | None:
    assert call.tensors[0]
    dtype = call.tensors[0].dtype
    if launches is None:
        return None
    return [launch_line(each, source, dtype).strip() for each in launches]


def _signature(sample: Sample) -> tuple[object, ...]:
    return tuple(None if x is None else (x.shape, x.dtype) for x in sample.inputs)


def _changed(plugin: Plugin, name: str) -> Iterator[Plugin]:
    value = getattr(plugin, name)
    if isinstance(value, str | bytes | np.ndarray):
        return
    for change in (lambda number: number + 1, lambda number: type(number)(number / 2)):
        items = [not x if isinstance(x, bool) else change(x) for x in np.ravel(value).tolist()]
        with suppress(InputError, OverflowError):
            other = tuple(items) if isinstance(value, tuple) else items[0]
            yield dataclasses.replace(plugin, **{name: other})  # type: ignore[type-var]
