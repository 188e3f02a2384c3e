"""Calls a registered plugin through the C++ vtables of a real TensorRT binding, as TensorRT would.

This stands in for the builder and the runtime, which cannot run a plugin in tensorrt-rtx or tensorrt-lean.
The registry, the bindings and their conversions are real. Linux x86-64 only.
"""

import ctypes as c
import operator
import re
from pathlib import Path

import ml_dtypes  # noqa: F401  (gives NumPy the name bfloat16)
import numpy as np

POINTER = c.c_void_p
BUILD, RUNTIME = 0, 1
DATA_TYPES = {"float32": 0, "float16": 1, "int8": 2, "int32": 3, "bool": 4, "uint8": 5, "bfloat16": 7, "int64": 8}
NUMPY_TYPES = {code: np.dtype(name) for name, code in DATA_TYPES.items()}
FIELD_TYPES = {1: "float32", 5: "int32", 6: "uint8"}


def struct(name, /, **fields):
    return type(name, (c.Structure,), {"_fields_": list(fields.items())})


Dims = struct("Dims", rank=c.c_int32, sizes=c.c_int64 * 8)
Desc = struct("Desc", dims=Dims, type=c.c_int32, format=c.c_int32, scale=c.c_float)
DynamicDesc = struct("DynamicDesc", desc=Desc, min=Dims, max=Dims, opt=Dims)
DimsExprs = struct("DimsExprs", rank=c.c_int32, sizes=POINTER * 8)
Field = struct("Field", name=c.c_char_p, data=POINTER, type=c.c_int32, length=c.c_int32)
Fields = struct("Fields", count=c.c_int32, fields=c.POINTER(Field))


def array(kind, items):
    items = list(items)
    return (kind * len(items))(*items)


def dims(shape):
    return Dims(len(shape), tuple(shape))


def describe(tensors, layout=0):
    return array(Desc, (Desc(dims(x.shape), DATA_TYPES[x.dtype.name], layout, 1) for x in tensors))


def describe_dynamic(tensors, layout=0):
    return array(DynamicDesc, (DynamicDesc(each, *[each.dims] * 3) for each in describe(tensors, layout)))


def virtual(this, slot, result, *arguments):
    """Python ints are passed as 32-bit integers, and everything else as a pointer."""
    table = c.cast(this, c.POINTER(c.POINTER(POINTER)))[0]
    kinds = [c.c_int32 if isinstance(each, int) else POINTER for each in arguments]
    return c.CFUNCTYPE(result, POINTER, *kinds)(table[slot])(this, *arguments)


class Expressions:
    """An IExprBuilder that knows every value, but admits only to the constants."""

    OPERATIONS = (
        operator.add,
        operator.mul,
        max,
        min,
        operator.sub,
        None,
        None,
        operator.floordiv,
        lambda a, b: -(-a // b),
    )

    def __init__(self):
        self.kept, self.values = [], {}
        self.builder = self._object(
            c.CFUNCTYPE(POINTER, POINTER, c.c_int64)(lambda _, value: self.new(value, True)),
            c.CFUNCTYPE(POINTER, POINTER, c.c_int32, POINTER, POINTER)(
                lambda _, op, a, b: self.new(self.OPERATIONS[op](self.values[a], self.values[b]), False)
            ),
            c.CFUNCTYPE(POINTER, POINTER, c.c_int32, POINTER, POINTER)(
                lambda _, output, typical, bound: self.new(("count in", output, "up to", self.values[bound]), False)
            ),
        )

    def new(self, value, constant):
        address = self._object(
            c.CFUNCTYPE(c.c_bool, POINTER)(lambda _: constant),
            c.CFUNCTYPE(c.c_int64, POINTER)(lambda _: value if constant else -1),
        )
        self.values[address] = value
        return address

    def _object(self, *methods):
        """{vtable, implementation}. pybind11 reads the type information in front of the vtable."""
        type_info = c.addressof(c.c_char.in_dll(c.CDLL("libstdc++.so.6"), "_ZTISt9exception"))
        table = array(POINTER, [0, type_info, 0, 0, *(c.cast(method, POINTER) for method in methods)])
        implementation = array(POINTER, [c.addressof(table) + 16])
        outer = array(POINTER, [implementation[0], c.addressof(implementation)])
        self.kept += [methods, table, implementation, outer]
        return c.addressof(outer)


def runtime_library():
    """The path of the TensorRT library that this process has loaded."""
    return re.search(r"/\S*lib(?:tensorrt_rtx|nvinfer_lean)\.so\S*", Path("/proc/self/maps").read_text())[0]


def create(plugin_id, fields, phase):
    """`fields` maps names to arrays. Gives None where TensorRT would get null."""
    library = runtime_library()
    get_registry = c.CDLL(library).getPluginRegistry
    get_registry.restype = POINTER
    lookup = 14 if ".so.10" in library else 10
    creator = virtual(get_registry(), lookup, POINTER, *(part.encode() for part in plugin_id))
    assert creator, f"{plugin_id} is not registered"
    codes = {name: code for code, name in FIELD_TYPES.items()}
    listed = array(
        Field,
        (Field(name.encode(), x.ctypes.data, codes[x.dtype.name], x.size) for name, x in fields.items()),
    )
    return Handle.of(virtual(creator, 4, POINTER, b"layer", c.byref(Fields(len(listed), listed)), phase))


class Handle:
    """An IPluginV3*. Methods give what C++ gets: 0 for success."""

    @classmethod
    def of(cls, address):
        return cls(address) if address else None

    def __init__(self, address):
        self.address = address
        self.core, self.build, self.runtime = (virtual(address, 4, POINTER, kind) for kind in range(3))

    def identity(self):
        return tuple(virtual(self.core, slot, c.c_char_p).decode() for slot in (4, 5, 6))

    def clone(self):
        return Handle.of(virtual(self.address, 5, POINTER))

    def delete(self):
        virtual(self.address, 3, None)

    def num_outputs(self):
        return virtual(self.build, 8, c.c_int32)

    def output_types(self, inputs):
        given, out = (
            array(c.c_int32, (DATA_TYPES[x.dtype.name] for x in inputs)),
            (c.c_int32 * self.num_outputs())(),
        )
        status = virtual(self.build, 5, c.c_int32, out, len(out), given, len(given))
        return status or [NUMPY_TYPES[code] for code in out]

    def output_shapes(self, inputs, dynamic=()):
        """`dynamic` lists the axes of the first input that are symbolic."""
        expressions, out = Expressions(), (DimsExprs * self.num_outputs())()
        given = array(
            DimsExprs,
            (
                DimsExprs(
                    len(x.shape),
                    tuple(expressions.new(size, n > 0 or axis not in dynamic) for axis, size in enumerate(x.shape)),
                )
                for n, x in enumerate(inputs)
            ),
        )
        status = virtual(
            self.build, 6, c.c_int32, given, len(given), None, 0, out, len(out), POINTER(expressions.builder)
        )
        return status or [tuple(expressions.values[size] for size in each.sizes[: each.rank]) for each in out]

    def supports(self, position, inputs, outputs, layout=0):
        return virtual(
            self.build,
            7,
            c.c_bool,
            position,
            describe_dynamic([*inputs, *outputs], layout),
            len(inputs),
            len(outputs),
        )

    def configure(self, inputs, outputs):
        return virtual(
            self.build,
            4,
            c.c_int32,
            describe_dynamic(inputs),
            len(inputs),
            describe_dynamic(outputs),
            len(outputs),
        )

    def workspace(self, inputs, outputs):
        return virtual(
            self.build,
            9,
            c.c_size_t,
            describe_dynamic(inputs),
            len(inputs),
            describe_dynamic(outputs),
            len(outputs),
        )

    def num_tactics(self):
        return virtual(self.build, 11, c.c_int32)

    def tactics(self):
        ids = (c.c_int32 * self.num_tactics())()
        return virtual(self.build, 10, c.c_int32, ids, len(ids)) or list(ids)

    def fields_pointer(self):
        return virtual(self.runtime, 8, c.POINTER(Fields))

    def attach(self):
        return Handle.of(virtual(self.runtime, 7, POINTER, None))

    def set_tactic(self, tactic):
        return virtual(self.runtime, 4, c.c_int32, tactic)

    def shape_change(self, inputs, outputs):
        return virtual(self.runtime, 5, c.c_int32, describe(inputs), len(inputs), describe(outputs), len(outputs))

    def enqueue(self, inputs, outputs, stream, workspace=None):
        addresses = (array(POINTER, (x.address for x in tensors)) for tensors in (inputs, outputs))
        return virtual(
            self.runtime,
            6,
            c.c_int32,
            describe(inputs),
            describe(outputs),
            *addresses,
            POINTER(workspace),
            POINTER(stream),
        )


def read_fields(pointer):
    stored = {}
    for field in pointer.contents.fields[: pointer.contents.count]:
        dtype = np.dtype(FIELD_TYPES[field.type])
        stored[field.name.decode()] = np.frombuffer(c.string_at(field.data, field.length * dtype.itemsize), dtype)
    return stored
