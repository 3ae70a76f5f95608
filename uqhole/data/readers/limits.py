"""Limits on users' data, checked before it is read into memory."""

from uqhole.errors import require

TABLE_BYTES = 2_000_000_000
TABLE_CELLS = 200_000_000
ARRAY_BYTES = 16_000_000_000
CATEGORIES = 1000
FOLDER_DEPTH = 20


def check_bytes(size: int, what: object) -> None:
    require(
        size <= ARRAY_BYTES,
        f"{what} would take {size / 1e9:,.1f} GB in memory, and the limit is {ARRAY_BYTES / 1e9:.0f} GB. "
        "Use fewer or smaller examples.",
    )
