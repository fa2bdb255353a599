"""The `folds:` section."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from soundfold.settings import Settings

Blocks = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
]


class FoldSettings(Settings):
    """What is held out for testing, and how the rest is split into training and validation."""

    scheme: Literal["nested", "fixed", "all"] = "nested"
    """`nested` holds out each test block in turn. `fixed` trains once, with all test blocks held out.
    `all` holds out nothing, and is what `soundfold train` uses."""
    test: Blocks | None = None
    """The test blocks. By default every block if nested, and the data's own test split if fixed."""
    outer: Annotated[int, Field(ge=2)] | None = None
    """Groups many blocks into this many outer folds. A site's blocks stay together."""
    inner: Annotated[int, Field(ge=2, le=100)] = 5
    """Inner folds for each test block, if nested."""
    inner_by: Literal["auto", "recordings", "blocks", "windows"] = "auto"
    """What inner folds keep whole. `auto` is recordings, or blocks for a search with three or more of them.
    With `windows`, the paper's way, validation shares audio with training."""
    val: Blocks | Annotated[float, Field(gt=0, lt=1)] | None = None
    """If fixed: the validation blocks or fraction. By default the data's own validation split, or else 0.2."""
    random: bool = False
    """Also runs a split that ignores blocks, to show by how much it flatters."""
    missing_class: Literal["error", "allow"] = "error"
    """What a fold does if it has no call of a class to train or validate on. If allowed, the class is scored
    all the same, at a threshold of 0.5."""

    @model_validator(mode="after")
    def _keys_suit_scheme(self) -> Self:
        if self.scheme == "nested" and self.val is not None:
            raise ValueError("`val` belongs to `scheme: fixed`; nested folds validate on each inner fold")
        if self.scheme == "fixed" and self.outer is not None:
            raise ValueError("`outer` belongs to `scheme: nested`")
        if self.test == [] or self.val == []:
            raise ValueError("`test` and `val` cannot be empty lists; leave them out for the default")
        return self
