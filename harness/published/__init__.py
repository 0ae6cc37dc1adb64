"""The papers' printed figures, and which runs they may stand beside.

The CSV files hold the tables of "Bures Generalized Category Discovery" (BIA, ICLR 2026) and of the RAPL paper's
supplement, and figures for DINOv2 from three later papers, as printed and never corrected. The figures are those
authors' work, or that of the authors they quote.
"""

from harness.published.figures import (
    Published,
    PublishedK,
    PublishedOverhead,
    published_for,
    published_k,
    published_overhead,
    quoted_k_rows,
    quoted_rows,
)

__all__ = [
    "Published",
    "PublishedK",
    "PublishedOverhead",
    "published_for",
    "published_k",
    "published_overhead",
    "quoted_k_rows",
    "quoted_rows",
]
