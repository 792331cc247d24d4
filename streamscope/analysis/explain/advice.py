"""What to do about a finding, in the terms of the library that made the call."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

Library = Literal["PyTorch", "JAX", "CuPy", "Numba", "Thrust", "CUDA"]
Pattern = Literal[
    "wait",
    "device_wait",
    "read_back",  # a copy to the host, then a wait for it
    "upload",
    "small_upload",
    "download",
    "allocation",
    "pool",
    "mapping",
    "pinned_allocation",
    "default_stream",
    "graph",
    "serial",
    "communication",
    "gradients",  # collectives of data-parallel training
    "in_line",  # collectives that each stand between two kernels
    "host",  # host code while the GPU idles
    "input",  # the same, which makes the data for an upload
    "starved",  # the thread waits for another, or for a worker
]

_SIGNS: dict[Library, re.Pattern[str]] = {
    "PyTorch": re.compile(r"-packages/torch/|(^|/)lib(torch|c10)[^/]*$|\b(aten|at|c10)::"),
    "JAX": re.compile(r"-packages/jax(lib|_plugins)?/|\bxla::|^(loop|input)_\w*fusion"),
    "CuPy": re.compile(r"-packages/cupy(x|_backends)?/|^cupy_"),
    "Numba": re.compile(r"-packages/numba(_cuda)?/|^cudapy::"),
    "Thrust": re.compile(r"\bthrust::|/thrust/"),
}
_ADVICE: dict[Library, dict[Pattern, str]] = {
    "CUDA": {
        "wait": "Wait once, where the host needs a result; between streams, use cudaStreamWaitEvent.",
        "device_wait": "This drains every stream. Wait for one stream or event, where a result is needed.",
        "read_back": "Keep the value on the GPU, or launch other work before waiting for it.",
        "upload": "Copy from pinned memory (cudaMallocHost, cudaHostRegister) with cudaMemcpyAsync.",
        "small_upload": "A few bytes are copied, and waited for. Pass them as a kernel's argument, or "
        "copy them once, before the loop.",
        "download": "Copy into pinned memory (cudaMallocHost), and wait only before reading it.",
        "allocation": "Allocate once and reuse the buffer, or take it from a pool.",
        "pool": "Reserve the memory first, or raise the pool's cudaMemPoolAttrReleaseThreshold.",
        "mapping": "Keep the memory mapped, and reuse it.",
        "pinned_allocation": "Allocate pinned buffers once and reuse them.",
        "default_stream": "Name a stream in each call, or create streams with cudaStreamNonBlocking. The "
        "default stream also orders the work: add cudaStreamWaitEvent where streams share data.",
        "graph": "Capture these launches once (cudaStreamBeginCapture), and replay them by cudaGraphLaunch. "
        "Their buffers must stay in place. Fusing small kernels helps too.",
        "serial": "Give each chain of this work a stream of its own (cudaStreamNonBlocking). Where one needs "
        "another's result, use cudaStreamWaitEvent, and wait for all of them where you now wait for one.",
        "communication": "Start each collective as soon as its data is ready, and wait for it only where the "
        "result is needed. Or send less, or less often.",
        "gradients": "Reduce each layer's gradients on a stream of their own, while the backward pass goes "
        "on. Or send them in 16 bits, or less often.",
        "in_line": "Compute stops for each, and if it needs the result, as in tensor parallelism, an "
        "asynchronous call gains nothing. Split the work so that one half computes while the other is sent. "
        "Or send less, or use fewer GPUs or a quicker link.",
        "host": "Run this code while the GPU works: launch first, or give it to another thread. Or run it "
        "less often, or on the GPU.",
        "input": "This code makes the GPU's input. Prepare it once or ahead, in other threads or processes, "
        "or make it on the GPU.",
        "starved": "The thread is waiting for another thread or process. Add workers, or make them quicker.",
    },
    "JAX": {
        "serial": "JAX chooses the streams itself. Batch this work with jax.vmap, so that it fills the GPU.",
        "wait": "Call block_until_ready() once, where a result is needed.",
        "read_back": "float(), print() and NumPy wait for a JAX array. Keep it on the device, and read it "
        "every N steps or after the loop.",
        "download": "Keep the arrays on the device, and fetch them after the loop with jax.device_get().",
        "upload": "Call jax.device_put() once, or a step ahead, and pass JAX arrays in place of NumPy's.",
        "graph": "Put the whole step under one jax.jit, and the loop into jax.lax.scan if it is short.",
    },
    "Numba": {
        "wait": "Call synchronize() once, where the host needs a result.",
        "device_wait": "Drop cuda.synchronize(): kernels on one stream run in order.",
        "upload": "Call cuda.to_device() once, and pass device arrays: a NumPy argument is copied both ways "
        "at each launch.",
        "download": "Pass device arrays, and call copy_to_host() only where the host needs the data.",
        "allocation": "Make device arrays once (cuda.to_device, cuda.device_array), and reuse them.",
        "graph": "Fuse the kernels, or move the loop into one, since each launch costs Python's time.",
    },
    "Thrust": {
        "wait": "thrust::cuda::par waits after each algorithm. Use thrust::cuda::par_nosync.on(stream).",
        "read_back": "Thrust waits to return a value. Use the CUB algorithm, which leaves it on the GPU.",
        "allocation": "Reuse device_vectors, and cache temporaries with par_nosync(allocator).",
        "upload": "Give the host_vector a pinned allocator, and copy with cudaMemcpyAsync.",
        "default_stream": "Run the algorithm on a stream: thrust::cuda::par_nosync.on(stream). The default "
        "stream also orders the work: where it needs another stream's data, add cudaStreamWaitEvent.",
    },
    "PyTorch": {
        "wait": "Drop the synchronize(), or order streams with wait_stream() or wait_event().",
        "device_wait": "Drop torch.cuda.synchronize(); time GPU work with torch.cuda.Event.",
        "read_back": ".item(), bool(tensor), nonzero() and masks wait for the GPU. Keep the tensor there "
        "(loss.detach()), and read it every N steps.",
        "upload": "Let DataLoader(pin_memory=True) pin the batches, or refill one pinned tensor; "
        "then call .to(device, non_blocking=True). Pinning each tensor just before its copy is slower.",
        "small_upload": "A small tensor is made on the host, and its copy waits for the stream. Make it "
        "once, before the loop, or on the GPU (torch.full, torch.arange).",
        "download": ".cpu() and .tolist() wait for the GPU. Use pinned.copy_(tensor, non_blocking=True), "
        "and read it later.",
        "allocation": "The caching allocator is asking CUDA for memory. Avoid empty_cache(), keep shapes "
        "steady, or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
        "mapping": "The caching allocator is growing or shrinking its segments. Avoid empty_cache(), and "
        "lower the peak of memory in use.",
        "pinned_allocation": "Reuse pinned tensors, or let DataLoader(pin_memory=True) pin them.",
        "default_stream": "Run this work under `with torch.cuda.stream(stream)`. Keep the order with "
        "wait_stream() both ways, and call record_stream() on the tensors that cross.",
        "graph": 'Use torch.compile(mode="reduce-overhead"), or capture the step with torch.cuda.graph() and '
        "replay it; an optimizer then needs capturable=True. A larger batch helps too.",
        "serial": "Batch this work into one call, or run each chain of it under `with torch.cuda.stream(s)`. "
        "Keep the order with wait_stream() both ways, and call record_stream() on the tensors that cross.",
        "input": "This code makes the GPU's input. Give the DataLoader workers (num_workers, about one per "
        "core), prepare the batches once, or transform them on the GPU.",
        "gradients": "Tune DDP's bucket_cap_mb or FSDP's prefetching, or pass async_op=True to collectives "
        "of your own. Or send less: bfloat16 gradients, or no_sync() while accumulating.",
        "starved": "The loop is waiting for its workers. Raise num_workers, or load each item quicker.",
    },
    "CuPy": {
        "graph": "Capture these launches with stream.begin_capture() and end_capture(), and replay them with "
        "graph.launch(). cupy.fuse joins elementwise kernels.",
        "serial": "Give each chain of this work its own cupy.cuda.Stream(non_blocking=True). Where one needs "
        "another's result, use wait_event(), and wait for all of them where you now wait for one.",
        "wait": "Call synchronize() once, where the host needs a result; between streams, use wait_event().",
        "read_back": ".get(), int(array), nonzero() and masks wait for the GPU. Keep the value there, or "
        "launch other work before waiting.",
        "upload": "Build the array with cupyx.empty_pinned(), and copy it with .set(array, stream).",
        "download": "Use .get(out=cupyx.empty_pinned(...), blocking=False), and wait only before reading.",
        "allocation": "Reuse the array (out=), or use CuPy's memory pool without free_all_blocks().",
        "pinned_allocation": "Make pinned arrays once with cupyx.empty_pinned(), and reuse them.",
        "default_stream": "Run this work under `with cupy.cuda.Stream(non_blocking=True)`. Keep the order "
        "with wait_event() where one stream needs another's arrays, and hold those arrays until it is done.",
    },
}

# What is known of particular functions. Each pattern is for a whole name.
_OF_FUNCTIONS = {
    r".*_linalg_check_errors": "torch.linalg waits here to check for errors. Call the _ex form (cholesky_ex, "
    "inv_ex, solve_ex), and look at its `info` only where you need to.",
    r"\w*Distribution\.(_validate_sample|__init__)": "The distribution waits to check its arguments. Pass "
    "validate_args=False.",
    r"_\w+_tensor_validation": "The metric waits to check its inputs. Pass validate_args=False.",
    r"GradScaler\._maybe_opt_step": "GradScaler waits to look for overflow. An optimizer with fused=True "
    "does that on the GPU, and bfloat16 needs no scaler.",
    r"global_(add|mean|max)_pool|scatter|to_dense_batch": "It waits to learn the number of groups. Pass that "
    "as size, dim_size or batch_size.",
    r"(aten::)?(nonzero|masked_select|where|index|index_put_?|_?unique\w*)": "The size of its result "
    "depends on the data, so it waits. Keep shapes fixed, with torch.where(mask, a, b) or x * mask.",
    r"(aten::)?repeat_interleave": "It waits to learn the size of its result. Pass output_size.",
    r"(aten::)?one_hot": "It waits to learn the number of classes. Pass num_classes.",
    r"empty_cache": "empty_cache() hands memory back that the next step must allocate again. Take it out of "
    "the loop.",
}
# Where nothing is known of the function, what it waits for.
_WAITS_FOR: dict[Pattern, str] = {
    "read_back": "{} waits for a value from the GPU, to check it or to decide on. Look for an argument that "
    "gives the value or turns the check off, or call it less often.",
    "wait": "{} waits for its stream. Look for an argument that turns this off, or call it less often.",
    "device_wait": "{} waits for the whole GPU. Look for an argument to turn this off, or call it less.",
}


def library_of(texts: Iterable[str]) -> Library:
    """From the functions, files and modules of a stack. PyTorch and CuPy come first: both call Thrust."""
    distinct = set(texts)
    return next((name for name, sign in _SIGNS.items() if any(map(sign.search, distinct))), "CUDA")


def advice_for(pattern: Pattern, library: Library, functions: Sequence[str] = ()) -> str:
    """`functions` are the library function that the user's line calls, and then those that it calls."""
    general = _ADVICE[library].get(pattern) or _ADVICE["CUDA"][pattern]
    if not functions or library == "Thrust" or not (pattern in _WAITS_FOR or functions[0] == "empty_cache"):
        return general
    for function in functions:
        for names, advice in _OF_FUNCTIONS.items():
            if re.fullmatch(names, function):
                return advice if function == functions[0] else f"{functions[0]} calls {function}. {advice}"
    return _WAITS_FOR[pattern].format(functions[0])
