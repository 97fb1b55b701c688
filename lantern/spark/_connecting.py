"""Connects workers in a ring, and keeps everyone else out of it.

Each listens on one address, and tells the others of it through Spark. Both ends of a connection then answer a challenge
with the run's secret. Only after that does TLS start, if it is wanted, and the listener closes.
"""

from __future__ import annotations

import contextlib
import hmac
import ipaddress
import json
import secrets
import selectors
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lantern.spark._ring import Addresses, PeerLost, Ring
from lantern.spark._tls import Identity

CONNECTING_SECONDS = 300
SECONDS_BETWEEN_CALLS = 0.005  # to a worker that is not yet listening
MOST_UNPROVEN = 128  # connections that may be open before they have answered
_TOKEN_BYTES = 32  # of a challenge, and of a proof


@dataclass(frozen=True)
class Security:
    """The driver makes one for each run."""

    is_encrypted: bool
    secret: bytes = field(default_factory=secrets.token_bytes, repr=False)


def join_ring(
    rank: int, host: str, security: Security, all_gather: Callable[[str], list[str]], addresses: Addresses = ()
) -> Ring:
    """`host` is this worker's own. `all_gather` is Spark's, which takes a second.

    It is not needed if the workers can listen at the `addresses` of an earlier ring, and have no certificates to show.
    """
    identity, addresses = (Identity(), ()) if security.is_encrypted else (None, addresses)
    with (
        _listen_again(addresses[rank]) if addresses else _listen(host) as listener,
        contextlib.ExitStack() as on_failure,
    ):
        own: dict[str, Any] = {"address": listener.getsockname()[:2], "certificate": identity and identity.certificate}
        roster: list[Any] = [own | {"address": x} for x in addresses] or [
            json.loads(x) for x in all_gather(json.dumps(own))
        ]
        following, previous = (rank + 1) % len(roster), (rank - 1) % len(roster)

        def key_from(caller: int) -> bytes:
            """A proof holds for one connection only, and vouches for the addresses and the certificates."""
            return hmac.digest(security.secret, json.dumps([caller, roster]).encode(), "sha256")

        def call() -> socket.socket:
            link = on_failure.enter_context(_connect(roster[following]["address"], may_be_early=bool(addresses)))
            _prove(_tuned(link), key_from(rank))
            return secured(link, following, is_listener=False)

        def answer() -> socket.socket:
            link = on_failure.enter_context(_accept_proven(listener, key_from(previous)))
            listener.close()
            return secured(_tuned(link), previous, is_listener=True)

        def secured(link: socket.socket, peer: int, is_listener: bool) -> socket.socket:
            if identity is None:
                return link
            return on_failure.enter_context(identity.encrypt(link, roster[peer]["certificate"], is_listener))

        try:
            if rank % 2:  # if all called first, none would answer
                from_previous, to_next = answer(), call()
            else:
                to_next, from_previous = call(), answer()
        except OSError as error:
            raise PeerLost(f"worker {rank} on {host} cannot connect with its neighbours: {error}") from error
        on_failure.pop_all()
    return Ring(rank, [tuple(each["address"]) for each in roster], to_next, from_previous)


def _connect(address: tuple[str, int], may_be_early: bool) -> socket.socket:
    deadline = time.monotonic() + CONNECTING_SECONDS
    while may_be_early and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(address, CONNECTING_SECONDS)
        time.sleep(SECONDS_BETWEEN_CALLS)
    return socket.create_connection(address, CONNECTING_SECONDS)


def _listen_again(address: tuple[str, int]) -> socket.socket:
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=MOST_UNPROVEN)
    except OSError as error:  # the next attempt lets the system pick
        raise PeerLost(f"the port {address[1]} of {address[0]} is no longer free: {error}") from error


def _listen(host: str) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        if ipaddress.ip_address(address[0]).is_unspecified:  # to a caller this means its own machine
            address = "::1" if family == socket.AF_INET6 else "127.0.0.1", 0
        return socket.create_server(address, family=family, backlog=MOST_UNPROVEN)
    except OSError as error:
        raise OSError(f"cannot listen on {host}, the address that Spark gives this executor: {error}") from error


def _tuned(link: socket.socket) -> socket.socket:
    link.settimeout(CONNECTING_SECONDS)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    return link


def _proof(key: bytes, role: bytes, challenges: bytes) -> bytes:
    return hmac.digest(key, role + challenges, "sha256")


def _prove(link: socket.socket, key: bytes) -> None:
    """The caller's half of the handshake."""
    own = secrets.token_bytes(_TOKEN_BYTES)
    challenges = _read_token(link) + own
    link.sendall(own + _proof(key, b"caller", challenges))
    if not hmac.compare_digest(_read_token(link), _proof(key, b"listener", challenges)):
        raise ConnectionRefusedError("the listener does not know this run's secret")


def _read_token(link: socket.socket) -> bytes:
    token = b""
    while len(token) < _TOKEN_BYTES:
        if not (more := link.recv(_TOKEN_BYTES - len(token))):
            raise ConnectionRefusedError("the listener hung up")
        token += more
    return token


class _Unproven:
    """The listener's half of the handshake. It never waits, and reads no further than the proof."""

    def __init__(self, link: socket.socket, key: bytes) -> None:
        self.link, self.key, self.challenge, self.reply = link, key, secrets.token_bytes(_TOKEN_BYTES), b""
        link.setblocking(False)
        with contextlib.suppress(OSError):  # the first read notices that it has gone
            link.sendall(self.challenge)

    def read(self) -> bool:
        """Whether it has now proved the secret. `OSError` means that it never will."""
        if not (more := self.link.recv(2 * _TOKEN_BYTES - len(self.reply))):
            raise ConnectionResetError
        self.reply += more
        if len(self.reply) < 2 * _TOKEN_BYTES:
            return False
        challenges, proof = self.challenge + self.reply[:_TOKEN_BYTES], self.reply[_TOKEN_BYTES:]
        if not hmac.compare_digest(proof, _proof(self.key, b"caller", challenges)):
            raise ConnectionRefusedError
        self.link.sendall(_proof(self.key, b"listener", challenges))
        return True


def _accept_proven(listener: socket.socket, key: bytes) -> socket.socket:
    """Hears all callers at once, so that one that is silent, such as a port scanner, does not hold up the worker."""
    deadline = time.monotonic() + CONNECTING_SECONDS
    callers: list[_Unproven] = []
    listener.setblocking(False)
    with selectors.DefaultSelector() as selector:

        def hang_up(caller: _Unproven) -> None:
            callers.remove(caller)
            selector.unregister(caller.link)
            caller.link.close()

        selector.register(listener, selectors.EVENT_READ)
        try:
            while (seconds := deadline - time.monotonic()) > 0:
                for caller in [ready.data for ready, _ in selector.select(seconds) if ready.data]:
                    try:
                        if caller.read():
                            callers.remove(caller)
                            return caller.link
                    except OSError:
                        hang_up(caller)
                with contextlib.suppress(BlockingIOError, ConnectionAbortedError):
                    callers.append(_Unproven(listener.accept()[0], key))
                    selector.register(callers[-1].link, selectors.EVENT_READ, callers[-1])
                if len(callers) > MOST_UNPROVEN:
                    hang_up(callers[0])
        finally:
            while callers:
                hang_up(callers[0])
    raise TimeoutError(f"no caller proved this run's secret in {CONNECTING_SECONDS} s")
