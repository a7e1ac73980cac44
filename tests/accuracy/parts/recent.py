"""Keeps copies of the last few results."""

import collections

from job import cfg

_latest = collections.deque(maxlen=cfg.recent_results)


def keep_recent(result):
    if cfg.recent_results:
        _latest.append(result.detach() * 0.5)
