"""Only the queries about the device; the tile recommender is not supported."""

from . import arch  # noqa: F401
