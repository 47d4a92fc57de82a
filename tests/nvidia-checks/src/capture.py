"""Captures a graph in PyTorch around each scenario of the guest library, and prints how each ended.

The arguments are the library's path, and a text that the scenarios' names must contain.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import torch

LEN = 4096
REPLAYS = 3
DEADLINE_SECONDS = 90
AT_ONCE = 6
# It shows that this PyTorch's capture can be broken at all, without which the rest prove nothing.
CONTROL = "control::a_bare_allocation_breaks_the_capture"

guest = ctypes.CDLL(sys.argv[1])
for step in ("scenarios", "open", "before", "during", "after"):
    getattr(guest, f"guest_{step}").restype = ctypes.c_char_p
guest.guest_open.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_size_t]
guest.guest_after.argtypes = [ctypes.c_uint32, ctypes.c_uint32]


def summary(error: BaseException) -> str:
    """The first line of an error, and of each one that it followed."""
    earlier = f"{summary(error.__context__)}, then " if error.__context__ else ""
    return earlier + (str(error).strip().splitlines() or [repr(error)])[0]


def capture(
    stream: torch.cuda.Stream,
    tensor: torch.Tensor,
    before: Callable[[], object],
    during: Callable[[], object],
) -> torch.cuda.CUDAGraph:
    class Graph(torch.cuda.CUDAGraph):
        # `torch.cuda.graph` synchronises the device first, so work can be left pending only here.
        def capture_begin(self, *arguments: Any, **options: Any) -> None:
            before()
            super().capture_begin(*arguments, **options)

    graph = Graph()
    with torch.cuda.graph(graph, stream=stream):
        tensor.mul_(3)
        during()
        tensor.add_(1)
    return graph


def allocate_with_the_driver() -> None:
    address = ctypes.c_uint64()
    ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(256))


def run(name: str) -> list[str]:
    """Runs one scenario in this process, and gives all that went wrong."""
    stream, tensor = torch.cuda.Stream(), torch.ones(LEN, dtype=torch.int32, device="cuda")
    # A first capture loads PyTorch's kernels, which would otherwise wait for the guest's held work.
    first = capture(stream, tensor, lambda: None, lambda: None)
    first.replay()
    tensor.fill_(1)
    torch.cuda.synchronize()

    if name == CONTROL:
        try:
            capture(stream, tensor, lambda: None, allocate_with_the_driver)
        except RuntimeError:
            return []
        return ["the capture survived"]

    problems: list[str] = []

    def note(when: str, error: bytes | None) -> None:
        if error is not None:
            problems.append(f"{when}: {error.decode()}")

    note("opening", guest.guest_open(name.encode(), stream.cuda_stream, tensor.data_ptr(), LEN))
    if problems:
        return problems
    found = 0
    try:
        graph = capture(
            stream,
            tensor,
            lambda: note("before the capture", guest.guest_before()),
            lambda: note("during the capture", guest.guest_during()),
        )
        with torch.cuda.stream(stream):
            for _ in range(REPLAYS):
                graph.replay()
        stream.synchronize()
        values = set(tensor.cpu().tolist())
        found = values.pop()
        if values:
            problems.append("the tensor's elements differ")
    except RuntimeError as error:
        problems.append(f"PyTorch: {summary(error)}")
    note("afterwards", guest.guest_after(REPLAYS, found))
    return problems


def start(name: str) -> int:
    """Forks a process for one scenario, which is sound because this one never starts CUDA."""
    process = os.fork()
    if process != 0:
        return process
    signal.alarm(DEADLINE_SECONDS)
    try:
        problems = run(name)
    except Exception as error:
        problems = [f"the script: {summary(error)}"]
    line = f"  FAILED  {name}: {'; '.join(problems)}\n" if problems else f"  ok      {name}\n"
    os.write(sys.stdout.fileno(), line.encode())
    os._exit(1 if problems else 0)


def main() -> int:
    names = [name for name in guest.guest_scenarios().decode().split() if sys.argv[2] in name]
    if not names:
        sys.exit(f"no scenario's name contains {sys.argv[2]!r}")
    waiting, failed = [CONTROL, *names], 0
    running: dict[int, str] = {}
    while waiting or running:
        if waiting and len(running) < AT_ONCE:
            name = waiting.pop(0)
            running[start(name)] = name
            continue
        process, status = os.wait()
        if process not in running:
            continue
        name = running.pop(process)
        if os.WIFSIGNALED(status):
            print(f"  FAILED  {name}: ended by {signal.Signals(os.WTERMSIG(status)).name}", flush=True)
        failed += status != 0
    print(f"  {failed} of {len(names) + 1} scenarios failed")
    return 1 if failed else 0


sys.exit(main())
