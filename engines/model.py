"""A model's three ONNX networks, and the ZIP archive that stores them.

A version 2 archive contains `NAME.onnx` for each network and `manifest.json` with their SHA-256 checksums.
It may also contain `cfsse.int8.onnx` and `cbunet.int8.onnx`, the quantized graphs for the CPU.
A version 1 archive contains only `cfsse.onnx` and `cbunet.onnx`, and uses the shipped width network.
"""

import hashlib
import io
import json
import lzma
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from crackgauge_core.errors import SetupError
from crackgauge_core.fileio.atomic import write_atomically
from engines.model_validation import validate_network

SHIPPED_WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
ARCHIVE_VERSION = 2
MANIFEST_FILE_NAME = "manifest.json"
MAX_MEMBER_BYTES = 64 << 20
MODEL_ID_LENGTH = 12
IMAGE_NETWORK_NAMES = ("cfsse", "cbunet")
INT8_SUFFIX = ".int8"

# zipfile raises RuntimeError for encrypted or unsupported members, and the decompressors raise their own types.
_ARCHIVE_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def _read_shipped_network(network_name: str) -> bytes:
    return (SHIPPED_WEIGHTS_DIRECTORY / f"{network_name}.onnx").read_bytes()


def compute_checksum(network: bytes) -> str:
    return hashlib.sha256(network).hexdigest()


@dataclass(frozen=True)
class Model:
    """The serialized ONNX graphs. `engines.runtime.Runtime` documents their inputs and outputs."""

    cfsse: bytes  # crack detector
    cbunet: bytes  # crack segmenter
    width: bytes = field(default_factory=lambda: _read_shipped_network("width"))  # width estimator
    quantized_graphs: tuple[bytes, ...] = ()  # Each contains the checksum of the graph that it was quantized from.

    @property
    def networks(self) -> dict[str, bytes]:
        """The graphs by network name. The names are part of the archive format."""
        return {"cfsse": self.cfsse, "cbunet": self.cbunet, "width": self.width}

    @cached_property
    def int8_networks(self) -> dict[str, bytes]:
        """The quantized graphs by network name. A graph that was quantized from other weights is omitted."""
        checksums = {name: compute_checksum(self.networks[name]).encode() for name in IMAGE_NETWORK_NAMES}
        return {name: graph for name in checksums for graph in self.quantized_graphs if checksums[name] in graph}

    @cached_property
    def id(self) -> str:
        """A hash of all three networks, which is stored with each result."""
        return compute_checksum(self.cfsse + self.cbunet + self.width)[:MODEL_ID_LENGTH]

    @classmethod
    def read(cls, path: Path | None = None) -> "Model":
        """Read and validate the archive at `path`, or read the shipped model if `path` is None."""
        if path is None:
            quantized_graphs = tuple(_read_shipped_network(name + INT8_SUFFIX) for name in IMAGE_NETWORK_NAMES)
            cfsse, cbunet, width = map(_read_shipped_network, ("cfsse", "cbunet", "width"))
            return cls(cfsse, cbunet, width, quantized_graphs)
        try:
            with zipfile.ZipFile(path) as archive:
                networks = _read_networks(archive)
        except _ARCHIVE_ERRORS as error:
            raise SetupError(
                f"{path} is not a model archive that can be loaded: {error}. "
                "Use an unmodified file from `crackgauge engines train`"
            ) from None
        quantized_graphs = tuple(graph for name, graph in networks.items() if name.endswith(INT8_SUFFIX))
        return cls(networks["cfsse"], networks["cbunet"], networks["width"], quantized_graphs)

    def write(self, path: Path) -> None:
        """Atomically write a version 2 archive."""
        networks = self.networks | {name + INT8_SUFFIX: graph for name, graph in self.int8_networks.items()}
        checksums = {name: compute_checksum(network) for name, network in networks.items()}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(
                MANIFEST_FILE_NAME, json.dumps({"version": ARCHIVE_VERSION, "sha256": checksums}, indent=1)
            )
            for name, network in networks.items():
                archive.writestr(f"{name}.onnx", network)
        write_atomically(path, buffer.getvalue())


def _read_member(archive: zipfile.ZipFile, file_name: str) -> bytes:
    if file_name not in archive.namelist():
        raise ValueError(f"{file_name} is missing")
    if archive.getinfo(file_name).file_size > MAX_MEMBER_BYTES:
        raise ValueError(f"{file_name} exceeds the limit of {MAX_MEMBER_BYTES >> 20} MB")
    return archive.read(file_name)


def _read_checksums(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return the manifest's SHA-256 checksums by network name."""
    try:
        manifest = json.loads(_read_member(archive, MANIFEST_FILE_NAME))
        if manifest["version"] != ARCHIVE_VERSION:
            raise ValueError(
                f"its version is {manifest['version']!r}, and this crackgauge reads versions 1 to {ARCHIVE_VERSION}"
            )
        checksums = manifest["sha256"]
        int8_names = [name + INT8_SUFFIX for name in IMAGE_NETWORK_NAMES if name + INT8_SUFFIX in checksums]
        return {name: checksums[name] for name in (*IMAGE_NETWORK_NAMES, "width", *int8_names)}
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{MANIFEST_FILE_NAME} is invalid ({type(error).__name__}: {error})") from None


def _read_networks(archive: zipfile.ZipFile) -> dict[str, bytes]:
    """Return the validated graphs by network name, or raise ValueError."""
    is_version_1 = {MANIFEST_FILE_NAME, "width.onnx"}.isdisjoint(archive.namelist())
    checksums = dict.fromkeys(IMAGE_NETWORK_NAMES) if is_version_1 else _read_checksums(archive)
    networks = {"width": _read_shipped_network("width")}
    for name, checksum in checksums.items():
        networks[name] = _read_member(archive, f"{name}.onnx")
        if not is_version_1 and compute_checksum(networks[name]) != checksum:
            raise ValueError(f"{name}.onnx does not match its checksum in {MANIFEST_FILE_NAME}")
        try:
            validate_network(name.removesuffix(INT8_SUFFIX), networks[name])
        except ValueError as error:
            raise ValueError(f"{name}.onnx is damaged or is a different network: {error}") from None
    return networks
