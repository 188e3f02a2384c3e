"""Every operation that the emulator supports, as one kernel that evaluates them all.

On a GPU, `python -m tests.kernel.operations FILE.npz` records the card's results.
"""

import sys
from itertools import product

import numpy as np

from trtkit import kernel

THREADS, BLOCK = 128, 64
EXACT, CLOSE, FAST = 0, 2e-6, 2e-5  # relative tolerances; FAST is absolute near 0 too
ROUNDINGS = ("rn", "rz", "ru", "rd")


def calls(names, arguments, tolerance=EXACT):
    return dict.fromkeys((f"{name}({arguments})" for name in names.split()), tolerance)


def exact(*expressions):
    return dict.fromkeys(expressions, EXACT)


def integers():
    simd = "add sub addus subus avgu absdiffu cmpeq maxs mins maxu minu"
    table = calls("__popc __clz __ffs __brev abs", "i") | calls("__popcll __clzll __ffsll __brevll", "l")
    table |= calls("min max __mul24 __mulhi __hadd __rhadd", "i, j")
    table |= calls("min max umin umax __umul24 __umulhi __uhadd __urhadd", "u, v") | calls("min max", "i, v")
    table |= calls("min max llmin llmax ullmin ullmax __mul64hi __umul64hi", "l, m")
    table |= calls(" ".join(f"__v{name}{n}" for name in simd.split() for n in (2, 4)), "u, v")
    table |= calls("__sad __dp4a", "i, j, 7") | calls("__usad __dp4a", "u, v, 7u")
    table |= calls("__funnelshift_l __funnelshift_lc __funnelshift_r __funnelshift_rc", "u, v, t")
    return table | exact("__byte_perm(u, v, j & 0x7777)", "__dp4a(make_char4(i, j, 3, 4), make_char4(j, i, 1, 2), 0)")


def floats():
    table = calls("min max fminf fmaxf fmodf copysignf __fadd_rn __fsub_rn __fmul_rn __fdiv_rn", "a, b")
    table |= calls("__frcp_rn __fsqrt_rn __frsqrt_rn __saturatef sqrtf rintf roundf floorf ceilf truncf", "a")
    table |= calls("__dadd_rn __dsub_rn __dmul_rn __ddiv_rn", "d, b") | calls("__drcp_rn __dsqrt_rn", "d")
    table |= calls("fmaf __fmaf_rn __fma_rn", "a, b, 1.5f") | calls("isnan isinf isfinite", "a")
    table |= calls("rsqrtf rsqrt rcbrtf expf exp2f exp10f expm1f logf log2f log1pf tanhf erff normcdff", "a", CLOSE)
    table |= calls("sinf cosf", "a", CLOSE) | calls("sinpif cospif", "s", FAST) | calls("rsqrt normcdf", "d", CLOSE)
    table |= calls("powf atan2f hypotf rhypotf fdividef __fdividef", "s, b", CLOSE)
    table |= calls("norm3df", "s, s, 1.f", CLOSE) | calls("__powf", "fabsf(s) + 1, s", FAST)
    table |= calls("__expf __exp10f __logf __log2f __log10f __sinf __cosf __tanhf", "s", FAST)
    table |= {"__tanf(s / 4)": FAST, "(sincos(double(s), &d, &e), d + 2 * e)": FAST}
    table |= {f"({name}(s, &a, &b), a + 2 * b)": FAST for name in ("sincosf", "__sincosf")}
    constants = """INF_F NAN_F MAX_NORMAL_F MIN_DENORM_F ZERO_F NEG_ZERO_F ONE_F PI_F PIO2_F PIO4_F 2_OVER_PI_F
        SQRT_TWO_F SQRT_HALF_F SQRT_2_OVER_PI_F L2E_F LN2_F LNT_F INF NAN PI SQRT_TWO L2E LN2"""
    return table | exact(*(f"CUDART_{name}" for name in constants.split()))


def conversions():
    kinds = {"int": "i", "uint": "u", "ll": "l", "ull": "l"}
    sources = (("float", "a"), ("double", "d"))
    table = exact(*(f"__{name}2{to}_{mode}({x})" for (name, x), to, mode in product(sources, kinds, ROUNDINGS)))
    table |= exact(*(f"__{name}2{to}_rn({x})" for name, x in kinds.items() for to in ("float", "double")))
    table |= exact("(int)a", "(long long)a", "(int)d", "(long long)d", "(int)(a * 1e9f)")
    table["(float)(int)a"] = CLOSE
    table |= exact("(unsigned)fminf(fmaxf(a, 0), 4e9f)", "(signed char)max(-128, min(127, (int)a))")
    table |= calls("__float_as_int __float_as_uint", "s") | calls("__int_as_float __uint_as_float", "i")
    table |= calls("__double_as_longlong __double2hiint __double2loint", "s / 3.") | calls("__double2float_rn", "d")
    return table | exact("__longlong_as_double(l)", "__hiloint2double(i, j)")


def narrow(name, x, y, tolerance):
    """`x` and `y` are values of the type, and `xx` and `yy` pairs of them."""
    xx, yy = x * 2, y * 2
    table = exact(f"__{name}2float({x})", f"-{x}", f"+{x}", f"++{x}", f"--{x}", f"({x} += {y})", f"-{xx}")
    table |= exact(*(f"{x} {op} {y}" for op in ["+", "-", "*", "<", "<=", "==", "!=", ">", ">="]))
    table |= exact(*(f"{xx} {op} {yy}" for op in "+-*"))
    table |= calls(f"__float2{name} __float2{name}_rn __float2{name}2_rn", "a") | calls(f"__double2{name}", "d")
    table |= calls(f"__int2{name}_rn __uint2{name}_rn __short2{name}_rn __ushort2{name}_rn", "i")
    for mode in ROUNDINGS:
        table |= exact(f"__float2{name}_{mode}(a)", f"__int2{name}_{mode}(i)", f"__int2{name}_{mode}(i % 9999)")
    table |= calls(f"__short_as_{name} __ushort_as_{name}", "i")
    table |= calls(f"__{name}_as_short __{name}_as_ushort", f"__float2{name}(s)")
    table |= calls(" ".join(f"__{name}2int_{mode}" for mode in ROUNDINGS), x)
    table |= calls(f"__{name}2uint_rn __{name}2uint_rz __{name}2{name}2 __hneg __habs __hisnan __hisinf", x)
    table |= calls(f"make_{name}2 __halves2{name}2", f"{x}, {y}") | calls(f"__floats2{name}2_rn", "a, b")
    table |= calls(f"__float22{name}2_rn", "make_float2(a, b)") | exact(f"__{name}22float2({xx}).y")
    table |= calls(f"__low2{name} __high2{name} __low2{name}2 __high2{name}2 __low2float __high2float", xx)
    table |= calls("__lowhigh2highlow __hneg2 __habs2", xx) | calls(f"__lows2{name}2 __highs2{name}2", f"{xx}, {yy}")
    for operation in ["add", "sub", "mul", "max", "min", "lt", "le", "eq", "gt", "ge"]:
        table |= exact(f"__h{operation}({x}, {y})", f"__h{operation}2({xx}, {yy})")
    table |= calls("__hne __hmax_nan __hmin_nan", f"{x}, {y}") | calls("__hmax2_nan __hmin2_nan", f"{xx}, {yy}")
    table |= exact(f"__hfma({x}, {y}, {x})", f"__hfma2({xx}, {yy}, {xx})")
    table |= dict.fromkeys([f"{x} / {y}", f"__hdiv({x}, {y})", f"__h2div({xx}, {yy})"], tolerance)
    for function in ["ceil", "floor", "rint", "trunc"]:
        table |= exact(f"h{function}({x})", f"h2{function}({xx})")
    for function in ["exp", "exp2", "exp10", "log", "log2", "log10", "sqrt", "rsqrt", "rcp", "sin", "cos", "tanh"]:
        table |= calls(f"h{function}", f"__float2{name}(s)", tolerance)
        table |= calls(f"h2{function}", f"__floats2{name}2_rn(s, -s)", tolerance)
    table |= exact(f"__shfl_xor_sync(ALL, {x}, 1)", f"__shfl_down_sync(ALL, {xx}, 3)")
    return table | exact(f"AFTER({x}, atomicAdd(p, {y}))", f"AFTER({xx}, atomicAdd(p, {yy}))")


def memory():
    table = exact("AFTER(s, atomicAdd(p, 0.5f))", "AFTER(d, atomicAdd(p, 0.5))", "AFTER(s, atomicExch(p, b))")
    for scope in ("", "_block", "_system"):
        for name in ["Add", "Sub", "Exch", "Min", "Max", "And", "Or", "Xor"]:
            table |= exact(f"AFTER(i, atomic{name}{scope}(p, j))")
        table |= exact(*(f"AFTER(u % 5, atomic{name}{scope}(p, v % 5))" for name in ("Inc", "Dec")))
        table |= exact(f"AFTER(i % 2, atomicCAS{scope}(p, j % 2, 9))")
    for name, (x, y) in product(["Min", "Max", "And"], [("u", "v"), ("l", "m"), ("l + 0ull", "m + 0ull")]):
        table |= exact(f"AFTER({x}, atomic{name}(p, {y}))")
    table |= exact("BEFORE(i, atomicAdd(p, j))", "BEFORE(i, atomicCAS(p, 0, j))")
    table |= calls("__ldg __ldca __ldcg __ldcs __ldlu __ldcv", "reals + t")
    table |= exact(*(f"AFTER(a, {name}(p, b))" for name in ("__stwb", "__stcg", "__stcs", "__stwt")))
    return table | exact("(__threadfence(), __threadfence_block(), __threadfence_system(), __nanosleep(1), t)")


def warps():
    table = {}
    for name, width in product(["", "_up", "_down", "_xor"], (32, 8, 1)):
        table |= exact(f"__shfl{name}_sync(ALL, i, 5, {width})", f"__shfl{name}_sync(ALL, d, u % 32, {width})")
    table |= exact("__shfl_sync(ALL, l, j)", "__shfl_sync(HALF, a, 3, 16)", "__shfl_xor_sync(THIRDS, i, 0)")
    for mask in ("ALL", "HALF", "THIRDS"):
        table |= calls("__ballot_sync __any_sync __all_sync __uni_sync", f"{mask}, t < 70 && u % 7")
        table |= calls("__reduce_add_sync __reduce_min_sync __reduce_max_sync", f"{mask}, i")
        table |= calls("__reduce_min_sync __reduce_and_sync __reduce_or_sync __reduce_xor_sync", f"{mask}, u | 9")
        table |= exact(f"__match_any_sync({mask}, u % 3)", f"__match_all_sync({mask}, t / 48, &j) + 2 * j")
    table |= exact("(__syncwarp(), __activemask())", "(__syncthreads(), warpSize)")
    return table | calls("__syncthreads_count __syncthreads_and __syncthreads_or", "t < 90 && (t < 64 || u % 2)")


def libraries():
    table = exact("block.thread_rank()", "block.size()", "block.group_index().x", "block.thread_index().x")
    table |= exact("cg::this_grid().thread_rank()", "cg::this_grid().size()", "(cg::sync(block), block.group_dim().x)")
    methods = """thread_rank(); size(); meta_group_rank(); meta_group_size(); shfl(i, 3); shfl_up(i, 2);
        shfl_down(d, 2); shfl_xor(i, 5); any(u % 9 == 0); all(u % 9); ballot(u % 2); match_any(u % 3)"""
    for tile in ("warp", "eight"):
        table |= exact(*(f"{tile}.{method.strip()}" for method in methods.split(";")))
        for operator in ["plus", "less", "greater", "bit_and", "bit_or", "bit_xor"]:
            table |= exact(f"cg::reduce({tile}, i, cg::{operator}<int>())")
        for group in (f"cg::labeled_partition({tile}, u % 3)", f"cg::binary_partition({tile}, t < 70 || u % 3 == 0)"):
            asked = ["thread_rank()", "size()", "meta_group_rank()", "meta_group_size()", "shfl(i, 0)"]
            table |= exact(*(f"{group}.{method}" for method in asked))
        table |= calls("cg::inclusive_scan cg::exclusive_scan", f"{tile}, i")
        table |= {f"cg::reduce({tile}, s, cg::plus<float>())": FAST}
    table |= exact("(warp.sync(), cg::coalesced_threads().size())", "cg::tiled_partition(block, 4).thread_rank()")
    for method in ("Sum(i)", "Sum(i, 5)", "Reduce(i, Larger())"):
        table |= exact(f"FIRST(64, BlockReduce, {method})", f"FIRST(32, WarpReduce, {method})")
        table |= exact(f"FIRST(8, WarpReduce, {method})")
    return table | exact("FIRST(64, BlockReduce, Sum(two))", "cuda::std::numeric_limits<float>::lowest()")


OPERATIONS = integers() | floats() | conversions() | memory() | warps() | libraries()
OPERATIONS |= narrow("half", "h", "g", 2e-3) | narrow("bfloat16", "q", "r", 1.6e-2)

PRELUDE = """
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cuda/std/limits>
#include <cuda_bf16.h>
#include <math_constants.h>
namespace cg = cooperative_groups;

#define ALL 0xffffffff
#define HALF (t % 32 < 16 ? 0xffffu : 0xffff0000u)
#define THIRDS (0x49249249u << t % 32 % 3)
#define BEFORE(start, call) [&] { auto* p = place(start, spare + t); return call; }()
#define AFTER(start, call) [&] { auto* p = place(start, spare + t); call; return *p; }()
#define FIRST(count, Kind, call) [&] { \\
    __shared__ cub::Kind<int, count>::TempStorage storage[64 / count]; \\
    int result = cub::Kind<int, count>(storage[threadIdx.x / count]).call; \\
    return t % count ? 0 : result; }()

struct Larger { __device__ int operator()(int a, int b) const { return max(a, b); } };
template <class T> __device__ T* place(T value, double* memory) { *(T*)memory = value; return (T*)memory; }

// A result is two doubles, which can hold a pair of narrow floats or the halves of any integer.
__device__ double2 result(long long x) { return make_double2(x >> 32, x & 0xffffffff); }
__device__ double2 result(unsigned long long x) { return result((long long)x); }
__device__ double2 result(int x) { return make_double2(x, 0); }
__device__ double2 result(unsigned x) { return make_double2(x, 0); }
__device__ double2 result(double x) { return make_double2(x, 0); }
__device__ double2 result(__half x) { return make_double2((float)x, 0); }
__device__ double2 result(__nv_bfloat16 x) { return make_double2((float)x, 0); }
__device__ double2 result(__half2 x) { return make_double2((float)x.x, (float)x.y); }
__device__ double2 result(__nv_bfloat162 x) { return make_double2((float)x.x, (float)x.y); }

struct Operands {
    const float* reals;
    double* spare;
    int t, i, j, two[2];
    unsigned u, v;
    long long l, m;
    float a, b, s;
    double d, e;
    __half h, g;
    __half2 hh, gg;
    __nv_bfloat16 q, r;
    __nv_bfloat162 qq, rr;

    __device__ __attribute__((noinline)) Operands(const float* reals, const long long* wholes, double* spare)
        : reals(reals), spare(spare) {
        t = blockIdx.x * blockDim.x + threadIdx.x;
        l = wholes[t], m = wholes[128 + t];
        two[0] = u = i = l, two[1] = v = j = m;
        a = reals[t], b = reals[128 + t], s = reals[256 + t];
        d = a * 1.0000001;
        h = a, g = b, q = a, r = b;
        hh.x = gg.y = h, hh.y = gg.x = g, qq.x = rr.y = q, qq.y = rr.x = r;
    }
"""
GROUPS = "auto block = cg::this_thread_block(); auto warp = cg::tiled_partition<32>(block); "
GROUPS += "auto eight = cg::tiled_partition<8>(block);"


def source():
    """Each operation is a method, called on fresh operands."""
    methods, steps = [], []
    for number, expression in enumerate(OPERATIONS):
        groups = GROUPS if any(word in expression for word in ("block.", "block,", "block)", "warp", "eight")) else ""
        methods.append(
            f"__device__ __attribute__((noinline)) double2 f{number}() {{ {groups} return result({expression}); }}"
        )
        steps.append(f"out[{number * THREADS} + t] = Operands(reals, wholes, spare).f{number}();")
    head = "__global__ void all(const float* reals, const long long* wholes, double* spare, double2* out) {"
    return "\n".join([PRELUDE, *methods, "};", head, "int t = blockIdx.x * 64 + threadIdx.x;", *steps, "}"])


def operands():
    """Edge values, each beside two others, and then seeded ones."""
    random = np.random.default_rng(0)
    edges = [0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, 127.5, -129, 255.5, 300, 65504, 65520, 6e-8, 3e-8, 1e-5, 1e9]
    edges += [2**31, -(2**31), 2**31 - 128, 2**32, 2**63, -(2**63), 2**64, 1e30, -1e30, np.inf, -np.inf, np.nan]
    reals = random.normal(size=(3, THREADS)) * 10.0 ** random.integers(-2, 4, (3, THREADS))
    reals[2] = random.integers(-3000, 3000, THREADS) / 1024
    reals[:2, :60] = [edges * 2, [*edges, *random.permutation(edges)]]
    corners = [0, 1, -1, 2, 127, 128, 255, 2**15, 2**23, 2**24 + 1, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]
    wholes = random.integers(-(2**63), 2**63, (2, THREADS))
    wholes[:, :30] = [corners * 2, [*corners, *random.permutation(corners)]]
    return reals.astype(np.float32), wholes


def evaluate(module):
    """A (threads, 2) array of results for each operation."""
    out = np.zeros((len(OPERATIONS), THREADS, 2))
    module.run("all", *operands(), np.zeros(THREADS), out, threads=THREADS, block=BLOCK)
    return dict(zip(OPERATIONS, out, strict=True))


def disagreements(results, card):
    """For each operation that differs, the first thread that does and both its results."""
    found = {}
    for name, tolerance in OPERATIONS.items():
        floor = tolerance if tolerance > CLOSE else 1e-37 * bool(tolerance)
        wrong = ~np.isclose(results[name], card[name], tolerance, floor, equal_nan=True).all(axis=1)
        if wrong.any():
            thread = int(wrong.argmax())
            found[name] = (thread, results[name][thread].tolist(), card[name][thread].tolist())
    return found


if __name__ == "__main__":
    recorded = evaluate(kernel.compile(source(), device="gpu"))
    np.savez_compressed(sys.argv[1], names=list(recorded), results=list(recorded.values()))
