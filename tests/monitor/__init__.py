"""Headroom, `vlmtrace metrics` and `vlmtrace check`, on toy programs."""
