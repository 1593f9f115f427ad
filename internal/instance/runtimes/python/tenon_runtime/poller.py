"""Waits for descriptors to become readable. One thread may register a descriptor while another waits.

The selectors module would do, but gevent takes from it what it needs.
"""

from __future__ import annotations

import sys

MAX_EVENTS = 64

if sys.platform == "linux":
    from select import EPOLLIN, epoll

    class Poller:
        def __init__(self) -> None:
            self._epoll = epoll()

        def register(self, descriptor: int) -> None:
            self._epoll.register(descriptor, EPOLLIN)

        def unregister(self, descriptor: int) -> None:
            self._epoll.unregister(descriptor)

        def wait(self) -> list[int]:
            return [descriptor for descriptor, _ in self._epoll.poll(-1, MAX_EVENTS)]

        def close(self) -> None:
            self._epoll.close()

else:
    from select import KQ_EV_ADD, KQ_EV_DELETE, KQ_FILTER_READ, kevent, kqueue

    class Poller:
        def __init__(self) -> None:
            self._kqueue = kqueue()

        def register(self, descriptor: int) -> None:
            self._kqueue.control([kevent(descriptor, KQ_FILTER_READ, KQ_EV_ADD)], 0)

        def unregister(self, descriptor: int) -> None:
            self._kqueue.control([kevent(descriptor, KQ_FILTER_READ, KQ_EV_DELETE)], 0)

        def wait(self) -> list[int]:
            return [event.ident for event in self._kqueue.control(None, MAX_EVENTS)]

        def close(self) -> None:
            self._kqueue.close()
