"""What JAX keeps in `jax.experimental`."""

from typing import TYPE_CHECKING

from pullback._frontend.missing import explaining
from pullback._transforms.callbacks import io_callback

__all__ = ["io_callback"]
# As a package, it lets `import pullback.experimental.shard_map` reach `MissingModules`.
__path__: list[str] = []

if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
