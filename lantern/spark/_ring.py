"""Sums and gathers over a ring of connections. It knows nothing of Spark.

Each operation works in place on flat memory that its caller owns, and puts nothing on the wire but those bytes. So
compiled code can hand over an address and a length, and an unencrypted ring is wholly described by its two descriptors.
"""

from __future__ import annotations

import select
import socket
import ssl
from collections.abc import Sequence

import numpy as np

Addresses = Sequence[tuple[str, int]]  # at which the workers listened

PIECE_BYTES = 1 << 19  # small enough to be added while it is still in the processor's cache
_NOT_READY = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError


class PeerLost(Exception):
    """A connection broke. This fails the task, so that Spark starts all the workers again."""


class Ring:
    """All workers must call the same operations in the same order, with the same sizes."""

    def __init__(self, rank: int, addresses: Addresses, to_next: socket.socket, from_previous: socket.socket) -> None:
        self.rank, self.size, self.addresses = rank, len(addresses), addresses
        self.to_next, self.from_previous = to_next, from_previous
        self._arrived = np.empty(PIECE_BYTES, np.uint8)
        to_next.setblocking(False)
        from_previous.setblocking(False)

    def all_gather(self, parts: Sequence[np.ndarray]) -> None:
        """Fills each worker's vector with what that worker has in it."""
        for turn in range(self.size - 1):
            self._exchange(parts[self.rank - turn], parts[self.rank - turn - 1])

    def all_reduce(self, vector: np.ndarray, combine: np.ufunc = np.add) -> None:
        """Each part is summed once, always in the same order, so every worker and every attempt gets the same bits."""
        part_length, piece_length = -(-len(vector) // self.size), PIECE_BYTES // vector.itemsize
        parts = [vector[worker * part_length : (worker + 1) * part_length] for worker in range(self.size)]
        arrived = self._arrived.view(vector.dtype)
        with np.errstate(all="ignore"):  # an exception on one worker would leave the others in mid-exchange
            for turn in range(1, self.size):
                passed_on, added_to = parts[self.rank - turn], parts[self.rank - turn - 1]
                for start in range(0, part_length, piece_length):
                    piece = added_to[start : start + piece_length]
                    self._exchange(passed_on[start : start + piece_length], arrived[: len(piece)])
                    combine(piece, arrived[: len(piece)], out=piece)
        self.all_gather(parts)

    def close(self) -> None:
        self.to_next.close()
        self.from_previous.close()

    def _exchange(self, outgoing: np.ndarray, incoming: np.ndarray) -> None:
        """Both at once, since workers that all sent first would wait for ever once the buffers were full."""
        unsent, unfilled = outgoing.data.cast("B"), incoming.data.cast("B")
        try:
            while unsent or unfilled:
                sent = self._send(unsent) if unsent else 0
                received = self._receive(unfilled) if unfilled else 0
                if sent or received:
                    unsent, unfilled = unsent[sent:], unfilled[received:]
                else:
                    self._wait(to_send=bool(unsent), to_receive=bool(unfilled))
        except OSError as error:
            raise PeerLost(f"worker {self.rank} has lost its connection to another: {error}") from error

    def _send(self, data: memoryview) -> int:
        try:
            return self.to_next.send(data)
        except _NOT_READY:
            return 0

    def _receive(self, room: memoryview) -> int:
        try:
            count = self.from_previous.recv_into(room)
        except _NOT_READY:
            return 0
        if not count:
            raise ConnectionResetError("it was closed")
        return count

    def _wait(self, to_send: bool, to_receive: bool) -> None:
        """With no limit: a worker that is still reading its rows is slow, and Spark ends the others if one dies."""
        poll = select.poll()
        if to_send:
            poll.register(self.to_next, select.POLLOUT)
        if to_receive:
            poll.register(self.from_previous, select.POLLIN)
        poll.poll()
