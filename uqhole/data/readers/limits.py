"""Limits on users' data, checked before it is read into memory. They hold on a machine of 16 GB."""

from uqhole.errors import require

SMALL_BYTES = 200_000_000  # up to which data is held whole, and copies of it do not matter
HELD_BYTES = 1_000_000_000  # up to which a subset of slow inputs is read once, and not in every epoch
TABLE_BYTES = 1_500_000_000
TABLE_CELLS = 150_000_000
ARRAY_BYTES = 7_000_000_000
CATEGORIES = 1000
FOLDER_DEPTH = 20


def check_bytes(size: int, what: object, advice: str = "Use fewer or smaller examples.") -> None:
    require(
        size <= ARRAY_BYTES,
        f"{what} would take {size / 1e9:,.1f} GB in memory, and the limit is {ARRAY_BYTES / 1e9:.0f} GB. "
        f"{advice}",
    )
