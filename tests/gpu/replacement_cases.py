"""Programs for tests/gpu/replacements.c to run under the preload: replacement_cases.py CASE...

Each checks its results against f64 on the CPU, which no hook sees. A case that fails does not stop
the next. replacements.c knows the problems by their sizes, where BLAS's m is the number of columns.
"""

import atexit
import copy
import ctypes
import hashlib
import itertools
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import nn
from torch_cases import pattern, prepare, results_of

BF16 = torch.bfloat16
NHWC = torch.channels_last
MATMUL = torch.backends.cuda.matmul

# The largest error of any element, as a share of the largest element.
TOLERANCE = {BF16: 1.5e-2, torch.float16: 2e-3, torch.float32: 4e-5, torch.float64: 1e-12}
TF32_TOLERANCE = 3e-3

# Rows, columns and the length of a sum.
ODD = 4099
USUAL = (256, ODD, 384)
WIDE = (2048, ODD, 1024)
# A padded copy of its result is larger than PyTorch's workspace.
LARGE = (640, 50257, 64)

REPEATS = 30
SPIN_CYCLES = 50_000_000


@contextmanager
def setting(owner, name, value):
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def random(*shape, dtype=BF16):
    return torch.randn(shape, device="cuda", dtype=dtype)


def operands(rows, columns, depth, dtype=BF16):
    return random(rows, depth, dtype=dtype), random(depth, columns, dtype=dtype)


def exact(tensor):
    return tensor.detach().cpu().double()


def expect(found, expected, tolerance=None):
    difference = found.to(expected.device).double() - expected
    error = float(difference.abs_().max() / expected.abs().max())
    assert error < (tolerance or TOLERANCE[found.dtype]), (found.shape, found.dtype, error)


def check(function, *inputs, tolerance=None, **factors):
    found = function(*inputs, **factors)
    expect(found, function(*map(exact, inputs), **factors), tolerance)
    return found


def expect_products(results, a, b):
    expected = (exact(a) @ exact(b)).to(a.device)
    for found in results:
        expect(found, expected)


def check_factors(a, b, tolerance=None):
    """One problem, called with each kind of alpha and beta."""
    c = 16 * random(len(a), b.shape[1], dtype=a.dtype)
    check(torch.mm, a, b, tolerance=tolerance)
    for alpha, beta in ((0.5, -2), (1, 1), (-3, 0)):
        check(torch.addmm, c, a, b, alpha=alpha, beta=beta, tolerance=tolerance)
    expected = exact(a) @ exact(b)
    expect(torch.mm(a, b, out=c.fill_(torch.nan)), expected, tolerance)
    expect(c.fill_(torch.nan).addmm_(a, b, alpha=2, beta=0), 2 * expected, tolerance)


def usual():
    check(torch.mm, *operands(*USUAL))


def odd_sizes():
    """Each size in each transposition, unless that leaves every line of the matrices aligned."""
    shapes = [USUAL, (ODD, 256, 384), (256, 384, ODD), (259, 515, 387)]
    for shape, flips_a, flips_b in itertools.product(shapes, (False, True), (False, True)):
        a, b = operands(*shape)
        a = a.T.contiguous().T if flips_a else a
        b = b.T.contiguous().T if flips_b else b
        if any(length % 8 for length in (max(a.stride()), max(b.stride()), b.shape[1])):
            check(torch.mm, a, b)
    check(lambda x: x @ x.T, random(256, ODD))


def factors():
    for dtype in TOLERANCE:
        check_factors(*operands(*USUAL, dtype))
    with setting(MATMUL, "allow_fp16_accumulation", True):
        check_factors(*operands(*USUAL, torch.float16), tolerance=2e-2)


def library_winners():
    """cuDNN runs products only for a program that uses it anyway."""
    nn.functional.conv2d(random(1, 8, 8, 8), random(8, 8, 1, 1))
    for columns in (640, 768):
        check_factors(*operands(512, columns, 1024))


def batches():
    a, b, c = random(4, 256, 515), random(4, 515, 259), 16 * random(4, 256, 259)
    check(torch.bmm, a, b)
    check(torch.baddbmm, c, a, b, alpha=0.5, beta=-2)
    check(torch.bmm, a, b[0].expand_as(b))


def biases():
    rows, columns, depth = USUAL
    x, weight = random(rows, depth), random(columns, depth)
    for _ in range(2):
        check(nn.functional.linear, x, weight, 16 * random(columns))


def pieces():
    """A padded copy of this result is larger than the preload's scratch memory."""
    a, b = operands(2816, *LARGE[1:])
    check(torch.addmm, random(len(a), b.shape[1]), a, b, alpha=0.5, beta=-2)


def growing_scratch():
    """Each product needs more scratch than the one before, and the last runs on three streams."""
    for rows in (LARGE[0], 2048, 2176):
        a, b = operands(rows, *LARGE[1:])
        torch.mm(a, b)
    queues = [torch.cuda.Stream() for _ in range(3)]
    hold_back(queues)
    results = [multiply_on(stream, (a, b), 1)[0] for stream in queues * 2]
    torch.cuda.synchronize()
    expect_products(results, a, b)


def among_nans(matrix, offset, gap):
    """Returns a buffer, and a copy of the matrix in it with `gap` more elements to a row."""
    rows, columns = matrix.shape
    buffer = matrix.new_full(((rows + 1) * (columns + gap) + offset,), torch.nan)
    return buffer, buffer.as_strided(matrix.shape, (columns + gap, 1), offset).copy_(matrix)


def views():
    """The first two differ only in their addresses."""
    aligned = (256, 512, 384)
    for shape, offset, gap in ((USUAL, 0, 0), (USUAL, 1, 0), (USUAL, 0, 2), (aligned, 3, 8)):
        a, b = (among_nans(matrix, offset, gap)[1] for matrix in operands(*shape))
        buffer, c = among_nans(random(*shape[:2]), offset, gap)
        expect(torch.mm(a, b, out=c), exact(a) @ exact(b))
        assert buffer.isnan().sum() == len(buffer) - c.numel(), "it wrote beside its result"


def tf32():
    a, b = operands(*USUAL, torch.float32)
    with setting(MATMUL, "allow_tf32", True):
        check_factors(a, b, TF32_TOLERANCE)
    check(torch.mm, a, b)


def full_precision_sums():
    """The long sum is best split, and its parts must then not be rounded to bf16."""
    long_sum = operands(64, 72, 4 * ODD - 1)
    torch.mm(*long_sum)
    with setting(MATMUL, "allow_bf16_reduced_precision_reduction", False):
        for a, b in (long_sum, operands(2048, 2051, 64)):
            expected = exact(a) @ exact(b)
            rounding = (expected.to(BF16).double() - expected).norm()
            ratio = (exact(a @ b) - expected).norm() / rounding
            assert ratio < 1.1, (a.shape, ratio)


def same_bits():
    for shape in (USUAL, (256, 384, ODD)):
        a, b = operands(*shape)
        first = check(torch.mm, a, b)
        assert all(torch.equal(a @ b, first) for _ in range(REPEATS))


def gemm_ex(cublas, handle, alpha, a, b, beta, c):
    (rows, depth), columns = a.shape, b.shape[1]
    bf16, compute_f32, any_algo = 14, 68, 99
    alpha, a, b, beta, c = (ctypes.c_void_p(x.data_ptr()) for x in (alpha, a, b, beta, c))
    status = cublas.cublasGemmEx(
        *(handle, 0, 0, columns, rows, depth),
        *(alpha, b, bf16, columns, a, bf16, depth),
        *(beta, c, bf16, columns, compute_f32, any_algo),
    )
    assert status == 0, status


def device_pointers():
    cublas = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.partition('.')[0]}")
    handle = ctypes.c_void_p(torch.cuda.current_blas_handle())
    a, b = operands(*USUAL)
    for mode, device in enumerate(("cpu", "cuda")):
        c = 16 * random(*USUAL[:2])
        expected = torch.addmm(exact(c), exact(a), exact(b), alpha=0.5, beta=-2)
        alpha, beta = torch.tensor([0.5, -2], device=device)
        assert cublas.cublasSetPointerMode_v2(handle, mode) == 0
        try:
            gemm_ex(cublas, handle, alpha, a, b, beta, c)
        finally:
            cublas.cublasSetPointerMode_v2(handle, 0)
        expect(c, expected)


def scaled_fp8():
    """The scales differ from call to call, and one call has a bias."""
    a, b = (random(size, 1024).to(torch.float8_e4m3fn) for size in (384, 1296))
    for scales, bias in (((0.5, 3.0), None), ((2.0, 0.25), None), ((0.125, 1.5), random(1296))):
        scale_a, scale_b = (torch.tensor(each, device="cuda") for each in scales)
        found = torch._scaled_mm(a, b.t(), scale_a, scale_b, bias=bias, out_dtype=BF16)
        expected = scales[0] * scales[1] * exact(a.float()) @ exact(b.float()).t()
        expect(found, expected if bias is None else expected + exact(bias))


class LtProduct:
    """A product of f16 matrices in either order, through cuBLASLt's own interface."""

    def __init__(self, a, b, c):
        self.lt = lt = ctypes.CDLL(f"libcublasLt.so.{torch.version.cuda.partition('.')[0]}")
        self.matrices = a, b, c
        self.handle = self.made(lt.cublasLtCreate)
        self.operation = self.made(lt.cublasLtMatmulDescCreate, 68, 0)  # f32 sums and factors
        self.layouts = [self.layout_of(matrix) for matrix in (a, b, c, c)]
        self.result = (ctypes.c_uint64 * 12)()
        preference, count = self.made(lt.cublasLtMatmulPreferenceCreate), ctypes.c_int()
        arguments = *self.layouts, preference, 1, self.result, ctypes.byref(count)
        assert lt.cublasLtMatmulAlgoGetHeuristic(self.handle, self.operation, *arguments) == 0
        assert count.value == 1

    @staticmethod
    def made(create, *arguments):
        address = ctypes.c_void_p()
        assert create(ctypes.byref(address), *arguments) == 0
        return address

    def layout_of(self, matrix):
        sizes = map(ctypes.c_int64, (*matrix.shape, max(matrix.stride())))
        layout = self.made(self.lt.cublasLtMatrixLayoutCreate, 2, *sizes)
        order = ctypes.byref(ctypes.c_int32(matrix.stride(1) == 1))
        assert self.lt.cublasLtMatrixLayoutSetAttribute(layout, 1, order, ctypes.c_size_t(4)) == 0
        return layout

    def run(self):
        a, b, c = (ctypes.c_void_p(matrix.data_ptr()) for matrix in self.matrices)
        one, zero = (ctypes.byref(ctypes.c_float(value)) for value in (1, 0))
        of_a, of_b, of_c, of_d = self.layouts
        arguments = one, a, of_a, b, of_b, zero, c, of_c, c, of_d, self.result
        no_workspace = None, ctypes.c_size_t(0), None
        assert self.lt.cublasLtMatmul(self.handle, self.operation, *arguments, *no_workspace) == 0
        return self.matrices[2]


def in_every_order():
    def ordered(rows, columns, is_row_major):
        matrix = random(rows, columns, dtype=torch.float16)
        return matrix if is_row_major else matrix.t().contiguous().t()

    for columns in (640, 1027):
        for of_a, of_b, of_c in itertools.product((True, False), repeat=3):
            yield ordered(384, 512, of_a), ordered(512, columns, of_b), ordered(384, columns, of_c)


def row_major():
    for a, b, c in in_every_order():
        expect(LtProduct(a, b, c).run(), exact(a) @ exact(b))


def row_major_algos():
    """cuBLASLt itself gives a product and its transpose the same algo, so one entry serves both."""
    for a, b, c in in_every_order():
        algos = [list(LtProduct(*each).result)[:8] for each in ((a, b, c), (b.t(), a.t(), c.t()))]
        assert algos[0] == algos[1], (a.stride(), b.stride(), c.stride(), algos)


def hold_back(streams):
    """What is queued on them in the next moments then runs at once."""
    torch.cuda.synchronize()
    for stream in streams:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(SPIN_CYCLES)


def multiply_on(stream, pair, count=REPEATS):
    with torch.cuda.stream(stream):
        return [torch.mm(*pair) for _ in range(count)]


def check_at_once(streams, multiply_all):
    """The first round allocates memory and makes handles, which may wait for the GPU."""
    pairs = [operands(*USUAL) for _ in streams]
    for _ in range(2):
        hold_back(streams)
        results = list(multiply_all(streams, pairs))
        torch.cuda.synchronize()
        for found, pair in zip(results, pairs, strict=True):
            expect_products(found, *pair)
        del results, found


def streams():
    check_at_once([torch.cuda.Stream() for _ in range(4)], lambda *each: map(multiply_on, *each))


def threads():
    """With a stream each, and then all on one."""
    with ThreadPoolExecutor(4) as pool:
        for queues in ([torch.cuda.Stream() for _ in range(4)], [torch.cuda.default_stream()] * 4):
            check_at_once(queues, lambda *each: pool.map(multiply_on, *each))


def capture(stream, pair, count):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        return graph, multiply_on(stream, pair, count)


def check_replays(stream, pair):
    graph, results = capture(stream, pair, 2)
    for _ in range(2):
        pair[0].normal_()
        graph.replay()
        expect_products(results, *pair)


def cold_capture():
    """cuBLAS cannot make its handle during a capture, so another product comes first."""
    torch.mm(*operands(8, 8, 8))
    check_replays(torch.cuda.Stream(), operands(256, 1027, 384))
    check_replays(torch.cuda.Stream(), operands(*LARGE))


def warm_capture():
    """A graph must outlive whatever a larger product does to the scratch memory."""
    stream, pair, large = torch.cuda.Stream(), operands(*USUAL), operands(*LARGE)
    torch.cuda.synchronize()
    multiply_on(stream, pair, 1)
    check_replays(stream, pair)
    graph, results = capture(stream, pair, 1)
    multiply_on(stream, large, 1)
    check_replays(stream, large)
    graph.replay()
    expect_products(results, *pair)


def small_graph():
    """It leaves room for a product that needs nearly all the scratch."""
    pair, large = operands(*USUAL), operands(2176, *LARGE[1:])
    torch.mm(*large)
    graph, results = capture(torch.cuda.Stream(), pair, 1)
    torch.mm(*large)
    graph.replay()
    expect_products(results, *pair)


def two_graphs():
    """Captured on one stream, and replayed at once on two others."""
    home, *others = (torch.cuda.Stream() for _ in range(3))
    for shape, count in ((USUAL, REPEATS), (LARGE, 4)):
        pairs = [operands(*shape) for _ in others]
        torch.cuda.synchronize()
        multiply_on(home, pairs[0], 1)
        captured = [capture(home, pair, count) for pair in pairs]
        hold_back(others)
        for stream, (graph, _) in zip(others * 2, captured * 2, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        for (_, results), pair in zip(captured, pairs, strict=True):
            expect_products(results, *pair)


def rectified(a, b):
    return (a @ b).relu()


def uncompiled():
    check(rectified, *operands(256, 2051, 384))


def compiled():
    """The compiler's own padding is off, so that the product stays that of `uncompiled`."""
    from torch._inductor import config

    config.shape_padding = config.comprehensive_padding = False
    config.compile_threads = 1
    for mode in ("default", "reduce-overhead"):
        torch.compiler.reset()
        function = torch.compile(rectified, mode=mode)
        for _ in range(4):
            a, b = operands(256, 2051, 384)
            expect(function(a, b), rectified(exact(a), exact(b)))


def expect_passes(found, layer, x, tolerance=None):
    expected = results_of(copy.deepcopy(layer).cpu().double(), exact(x), pattern)
    for ours, theirs in zip(found, expected, strict=True):
        expect(ours, theirs, tolerance)


def check_passes(layer, x, tolerance=None):
    """Called directly, and then replayed from a graph on other input."""
    expect_passes(results_of(layer, x, pattern), layer, x, tolerance)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = results_of(layer, x, pattern)
    x.normal_()
    graph.replay()
    expect_passes(found, layer, x, tolerance)


def convolution(shape, outputs, size, dtype=BF16, layout=torch.contiguous_format, **steps):
    make = nn.Conv2d if len(shape) == 4 else nn.Conv3d
    return prepare(make(shape[1], outputs, size, bias=False, **steps), shape, dtype, layout)


def channels_last():
    check_passes(*convolution((8, 32, 20, 20), 64, 3, padding=1))
    check_passes(*convolution((2, 12, 5, 9, 11), 20, 3, torch.float16, padding=1))


def convolution_tf32():
    layer, x = convolution((6, 128, 31, 31), 128, 3, torch.float32)
    check_passes(layer, x, TF32_TOLERANCE)
    with setting(torch.backends.cudnn, "allow_tf32", False):
        check_passes(layer, x)


def space_to_depth():
    check_passes(*convolution((4, 3, 64, 64), 32, 7, layout=NHWC, stride=2, padding=3))
    check_passes(*convolution((4, 3, 63, 65), 32, 7, stride=2, padding=3))


def as_product():
    check_passes(*convolution((16, 3, 64, 64), 96, 4, layout=NHWC, stride=4))
    check_passes(*convolution((16, 64, 16, 16), 128, 1))


def as_forward():
    check_passes(*convolution((8, 48, 19, 21), 32, 3, padding=1))


def groups():
    check_passes(*convolution((8, 72, 14, 14), 72, 3, padding=1, groups=3))


def depthwise():
    check_passes(*convolution((12, 96, 56, 56), 96, 7, layout=NHWC, padding=3, groups=96))


def benchmark_on():
    torch.backends.cudnn.benchmark = True


def wide():
    """Prints a digest of the result."""
    found = check(torch.mm, *operands(*WIDE))
    print(hashlib.sha256(found.float().cpu().numpy().tobytes()).hexdigest())


def large():
    check(torch.mm, *operands(*LARGE))


def fill_memory(free_bytes):
    torch.cuda.empty_cache()
    return torch.empty(torch.cuda.mem_get_info()[0] - free_bytes, dtype=torch.uint8, device="cuda")


def full_memory():
    """The last product is new, and a padded copy of its result is larger than what is free."""
    ballast = [fill_memory(torch.cuda.mem_get_info()[1] // 20)]
    usual()
    large()
    a, b = operands(2048, *LARGE[1:])
    c = random(len(a), b.shape[1])
    ballast.append(fill_memory(128 << 20))
    expect(torch.mm(a, b, out=c), exact(a) @ exact(b))
    usual()


def product_in_new_context(driver, cublas):
    """Returns the memory that is free after a product of ones, whose handle has no workspace."""
    rows, columns, depth = LARGE
    context, handle, ones, result = (ctypes.c_void_p() for _ in range(4))
    free, total, last = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_uint16()
    elements, result_bytes = columns * depth, 2 * rows * columns
    one, zero = (ctypes.byref(ctypes.c_float(value)) for value in (1, 0))
    bf16, f32, bf16_one, bf16_depth = 14, 68, 0x3F80, 0x4280

    assert driver.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(ones), ctypes.c_size_t(2 * elements)) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(result), ctypes.c_size_t(result_bytes)) == 0
    assert driver.cuMemsetD16_v2(ones, bf16_one, ctypes.c_size_t(elements)) == 0
    assert cublas.cublasCreate_v2(ctypes.byref(handle)) == 0
    inputs = one, ones, bf16, columns, ones, bf16, depth
    output = zero, result, bf16, columns
    assert cublas.cublasGemmEx(handle, 0, 0, columns, rows, depth, *inputs, *output, f32, -1) == 0
    end = ctypes.c_void_p(result.value + result_bytes - 2)
    assert driver.cuMemcpyDtoH_v2(ctypes.byref(last), end, ctypes.c_size_t(2)) == 0
    assert last.value == bf16_depth, hex(last.value)
    assert driver.cuCtxSynchronize() == 0
    assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    assert cublas.cublasDestroy_v2(handle) == 0 and driver.cuCtxDestroy_v2(context) == 0
    return free.value


def many_contexts():
    """Each product takes over 64 MB of scratch, which its context's end does not free."""
    driver = ctypes.CDLL("libcuda.so.1")
    cublas = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.partition('.')[0]}")
    assert driver.cuInit(0) == 0
    free = [product_in_new_context(driver, cublas) for _ in range(5)]
    assert free[1] - free[-1] < 64_000_000, free


def passes(name):
    torch.manual_seed(0)
    try:
        globals()[name]()
        return True
    except Exception:
        print(f"{name} failed: {traceback.format_exc()}", file=sys.stderr)
        return False


if __name__ == "__main__":
    # Several tests run at once, and their threads would spin on each other's cores.
    torch.set_num_threads(2)
    # PyTorch aborts if its autograd thread still wants the GIL when the interpreter ends.
    atexit.register(time.sleep, 0.2)
    outcomes = [passes(name) for name in sys.argv[1:]]
    sys.exit(not all(outcomes))
