"""The result of explain()."""

# No annotation here is a string, since typing.get_type_hints() would look its names up in the
# class's `__module__`, which is the package.
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Plan:
    """What as_tensor() would do with an object, as explain() tells it.

    Args:
        action: "alias", "copy" or "refuse".
        protocol: How the object is read.
        reason: The rule that decides, in words.

    Raises:
        dataclasses.FrozenInstanceError: A field is assigned to.

    Example:
        >>> plan = tc.explain(np.ones(2), torch.int8)
        >>> plan.action, plan.protocol
        ('copy', 'numpy')
    """

    action: Literal["alias", "copy", "refuse"]
    protocol: str
    reason: str

    def __str__(self) -> str:
        return f"{self.action} ({self.protocol}): {self.reason}"
