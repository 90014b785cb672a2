"""The result of one diagnostic check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    """One line of the `doctor` report. A warning means that a survey can run, with reduced quality."""

    name: str
    state: Literal["go", "warning", "no-go", "unchecked"]
    message: str  # What the check observed.
    remedy: str | None = None  # The corrective action, for the warning and no-go states.

    def to_dict(self) -> dict[str, str | None]:
        """Return the object that `doctor --json` prints. Its keys are a public interface."""
        return {"name": self.name, "state": self.state, "found": self.message, "fix": self.remedy}


def skip_checks(*names: str, requirement: str) -> list[CheckResult]:
    """Return an unchecked result for each check that cannot run without `requirement`."""
    return [CheckResult(name, "unchecked", f"requires {requirement}") for name in names]
