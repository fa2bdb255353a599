"""What the machine can do, and how to get its speed."""

import ctypes
import os
import platform
import shutil
from dataclasses import dataclass

import torch
from torch import distributed

from soundfold.training.settings import Precision

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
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


def tune_process(threads: int) -> None:
    """Sets this process up for training. A fixed number of threads also fixes the order of sums."""
    torch.set_num_threads(threads)
    torch.backends.cudnn.deterministic = True
    if platform.libc_ver()[0] == "glibc":
        # By default each large activation is mapped and unmapped anew, and page faults take half the time.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
