"""What the machine can do, and how to get its speed."""

import ctypes
import os
import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import torch
from torch import distributed

from soundfold.training.settings import Precision

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
MOST_COMPILED_GRAPHS = 1024
RECOMPUTING = {
    "ban_recompute_used_far_apart": False,
    "ban_recompute_long_fusible_chains": False,
    "ban_recompute_materialized_backward": False,
}
"""Has a CPU's backward pass work out a ReLU's mask again. Storing and loading it as booleans is far slower.
`aggressive_recomputation` would go further, and draw dropout's mask anew, which gives wrong gradients."""
FUSING = {"realize_opcount_threshold": 200, "realize_reads_threshold": 16, "realize_acc_reads_threshold": 24}
"""Has the compiler repeat arithmetic where it would otherwise store a large map in float32."""
GFLOP_THAT_REPAYS_COMPILING = {"cpu": 2e4, "cuda": 2e6}
"""Forward work for one variant. It takes several times as long as the minute that compiling does."""


@dataclass(frozen=True)
class Hardware:
    kind: str
    name: str
    precision: Precision
    """The fastest that it has. Emulated bfloat16 is slower than float32."""
    can_compile: bool

    @classmethod
    def of(cls, device: torch.device) -> "Hardware":
        has_compiler = shutil.which(os.environ.get("CXX", "g++")) is not None
        if device.type == "cuda":
            major, _ = torch.cuda.get_device_capability(device)
            precision: Precision = "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
            return cls("cuda", torch.cuda.get_device_name(device), precision, has_compiler and major >= 8)
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        name = f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
        return cls("cpu", name, "bfloat16" if native else "float32", has_compiler)

    def repays_compiling(self, forward_gflop: float) -> bool:
        return self.can_compile and forward_gflop >= GFLOP_THAT_REPAYS_COMPILING[self.kind]


@dataclass(frozen=True)
class Worker:
    """One of the `world_size` processes that train a trial together."""

    device: torch.device
    rank: int = 0
    world_size: int = 1
    memory_share: float = 1.0
    """How much of a GPU's memory is this worker's."""

    def hardware(self) -> Hardware:
        return Hardware.of(self.device)

    @property
    def spare_bytes(self) -> int:
        """How much of the device's memory frames may take. On a CPU they are mapped, and take none."""
        if self.device.type != "cuda":
            return 0
        free, total = torch.cuda.mem_get_info(self.device)
        return int(min(free, total * self.memory_share) / 3)

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over all workers, in place."""
        if self.world_size > 1:
            distributed.all_reduce(tensor)
        return tensor


def multiplies_by_vectors() -> bool:
    """Whether the CPU's bfloat16 is AVX-512's. AMX has matrix units, for which other trade-offs hold."""
    return torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()


def has_onednn(dtype: torch.dtype) -> bool:
    """Whether oneDNN has fused convolutions for this CPU in that precision."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()):
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == torch.float32


@cache
def compiled_form[Function: Callable[..., Any]](function: Function, *, recomputing: bool = False) -> Function:
    """Compiled code is looked up by a module's structure, so a process compiles once for all that are alike.

    `recomputing` is for a CPU, and only for code whose backward pass tests no two values for equality.
    """
    torch._dynamo.config.recompile_limit = MOST_COMPILED_GRAPHS
    torch._dynamo.config.accumulated_recompile_limit = MOST_COMPILED_GRAPHS
    if not recomputing:
        return cast(Function, torch.compile(function, dynamic=False))
    compiled = torch.compile(function, dynamic=False, options=dict(FUSING))

    def patched(*arguments: object) -> Any:
        with torch._functorch.config.patch(RECOMPUTING):
            return compiled(*arguments)

    return cast(Function, patched)


def tune_process(threads: int) -> None:
    """Sets this process up for training. A fixed number of threads also fixes the order of sums."""
    torch.set_num_threads(threads)
    torch.backends.cudnn.deterministic = True
    if platform.libc_ver()[0] == "glibc":
        # By default each large activation is mapped and unmapped anew, and page faults take half the time.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
