"""Loading of YAML configuration files, validated against a Pydantic schema."""

from collections import Counter
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from crackgauge_core.errors import SetupError

MAX_CONFIG_BYTES = 1 << 20


class Settings(BaseModel):
    """Base class of immutable configuration schemas. Rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


SettingsT = TypeVar("SettingsT", bound=Settings)


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Reject duplicate keys, of which PyYAML would silently keep the last."""
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.MarkedYAMLError(problem=f"the key {key} is defined twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Keep scalars that YAML 1.1 would reinterpret (010 as 8, 12:30 as 750, no as False) as strings."""
        value = super().construct_object(node, deep)
        return node.value if type(value) in (int, float, bool) and str(value) != node.value else value


def _format_validation_error(details: Mapping[str, Any]) -> str:
    key = ".".join(map(str, details["loc"]))
    reason = "unknown key" if details["type"] == "extra_forbidden" else details["msg"].replace("Value error, ", "")
    return f"{key}: {reason}" if key else reason


def validate_settings(schema: type[SettingsT], values: object, source: object) -> SettingsT:
    """Validate `values` against `schema`. Raise a `SetupError` that names `source` and every invalid key."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise SetupError(f"{source}: {'; '.join(map(_format_validation_error, error.errors()))}") from None


def read_settings(schema: type[SettingsT], path: Path) -> SettingsT:
    """Read and validate the YAML file at `path`. An empty file gives the schema's defaults."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise SetupError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MB, the limit for a configuration file")
        values = yaml.load(content, _StrictLoader)
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise SetupError(f"{path} is not valid YAML in UTF-8: {error}") from None
    return validate_settings(schema, {} if values is None else values, path)
