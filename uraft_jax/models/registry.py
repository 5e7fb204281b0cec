"""The networks by the `kind` that a config's [model] table names."""

from uraft_jax.models.compact.network import Compact
from uraft_jax.models.raft.network import Raft32

NETWORKS: dict[str, type] = {"compact": Compact, "raft32": Raft32}
