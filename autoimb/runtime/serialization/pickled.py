"""A third-party object that is unpickled only when it is needed."""

import pickle
import sys
import zlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PickledObject:
    compressed: bytes
    packages: tuple[str, ...]  # The top-level modules that loading imports.
    python: tuple[int, int] | None  # Set if it holds bytecode, which only that version can run.

    def load_object(self) -> Any:
        if self.python and self.python != sys.version_info[:2]:
            version = ".".join(map(str, self.python))
            raise RuntimeError(f"This model holds your own code, so it needs Python {version}.")
        return pickle.loads(zlib.decompress(self.compressed))
