import errno

import pytest
import ray
import torch

from soundfold.engine.outcomes import Outcome
from soundfold.storage import StorageError
from soundfold.training.fit import Diverged


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (Diverged("The loss stopped being finite."), "failed"),
        (ValueError("Connection closed, out of memory: words of a user's own"), "failed"),
        (RuntimeError("mat1 and mat2 shapes cannot be multiplied"), "failed"),
        (FileNotFoundError("weights"), "failed"),
        (torch.OutOfMemoryError("CUDA out of memory."), "crowded"),
        (MemoryError(), "crowded"),
        (RuntimeError("[gloo/transport/tcp/pair.cc:547] Connection closed by peer"), "lost"),
        (RuntimeError("CUDA error: uncorrectable ECC error encountered"), "lost"),
        (torch.distributed.DistNetworkError("timed out"), "lost"),
        (ray.exceptions.RayActorError(), "lost"),
        (OSError(errno.ESTALE, "Stale file handle"), "lost"),
        (OSError(errno.ENOSPC, "No space left on device"), "halted"),
        (StorageError("Cannot use s3://whales"), "halted"),
    ],
)
def test_only_what_may_pass_is_worth_another_attempt(error, kind):
    assert Outcome.of(error).kind == kind


def test_a_traceback_keeps_no_password():
    text = Outcome.of(ValueError("Cannot load https://ann:hunter2@example.org/weights")).text
    assert "https://***@example.org/weights" in text
    assert "hunter2" not in text
