"""Table 1 of Lagemann, Klaas and Schroeder (ISPIV 2021). Quoted, not measured."""

from typing import NamedTuple

CLASSES = ("backstep", "cylinder", "JHTDB_channel", "DNS_turbulence", "SQG")
"""The flow classes, as the files of Cai et al. (2019) name them."""

CLASS_ALIASES = {"channel": "JHTDB_channel", "turbulence": "DNS_turbulence", "sqg": "SQG"}
"""The published class of each generated kind of flow that has another name."""

NOTE = (
    "The published figures are quoted from the paper's table 1, for the test set of Cai et al. (2019). Ours come "
    "from other pairs unless the source is that set, so the two are not a like-for-like comparison."
)


class Row(NamedTuple):
    method: str
    supervised: bool
    aee: tuple[float, ...]
    """In hundredths of a pixel, for each of `CLASSES`."""


TABLE_1 = (
    Row("WIDIM", False, (3.4, 8.3, 8.4, 30.4, 45.7)),
    Row("HS optical flow", False, (4.5, 7.0, 6.9, 52.5, 15.6)),
    Row("PIV-NetS-noRef", True, (13.9, 19.4, 24.7, 52.5, 52.5)),
    Row("PIV-NetS", True, (5.9, 7.2, 15.5, 28.2, 29.4)),
    Row("PIV-LiteFlowNet", True, (5.6, 8.3, 10.4, 19.6, 20.0)),
    Row("PIV-LiteFlowNet-en", True, (3.3, 4.9, 7.5, 12.2, 12.6)),
    Row("RAFT32-PIV", True, (0.4, 1.8, 1.1, 2.8, 2.1)),
    Row("UnLiteFlowNet-PIV", False, (10.1, 7.8, 9.6, 13.5, 19.7)),
    Row("URAFT-PIV", False, (6.5, 6.6, 8.1, 12.5, 13.2)),
)
