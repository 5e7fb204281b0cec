"""The registry of data sources, by the `kind` in a config's [data] table.

File-based sources import their readers on first use, so that training on generated pairs requires none of them.
"""

from uraft_jax.data.directory import DirectorySource
from uraft_jax.data.fields import Fields
from uraft_jax.data.generator import Generator
from uraft_jax.data.presets import PRESETS
from uraft_jax.data.tfds import Tfds
from uraft_jax.data.tfrecords import TFRecords

SOURCES: dict[str, type] = {
    "generated": Generator,
    **PRESETS,
    "folder": DirectorySource,
    "fields": Fields,
    "tfrecords": TFRecords,
    "tfds": Tfds,
}
