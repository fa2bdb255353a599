"""The actor in which Tune runs trials, one after another."""

from dataclasses import asdict
from typing import Any

import ray
from ray import tune

from soundfold.engine.allocation import Allocation
from soundfold.engine.outcomes import Outcome
from soundfold.engine.working import attempt


class OutOfMemory(Exception):
    pass


class TrialActor(tune.Trainable):
    def step(self) -> dict[str, Any]:
        config = self.config
        board, allocation = ray.get_actor(config["board"]), Allocation(**config["allocation"])
        outcome = attempt(config["index"], board, allocation, config["backend"])
        if outcome.worth_retrying:
            # Raising makes Tune replace this process, whose memory or device may be in a bad state.
            raise (OutOfMemory if outcome.kind == "crowded" else RuntimeError)(outcome.text)
        return {"done": True, "outcome": asdict(outcome)}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    @staticmethod
    def outcome_in(error: str) -> Outcome:
        """From Tune's account of an actor that raised or died. Ray's memory monitor names `OutOfMemoryError`."""
        return Outcome("crowded" if OutOfMemory.__name__ in error else "lost", error)
