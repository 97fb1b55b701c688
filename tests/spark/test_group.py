"""The workers' connections, and what they compute over them."""

import contextlib
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lantern.spark import _connecting
from lantern.spark._connecting import Security
from lantern.spark._group import Group, PeerFailed
from lantern.spark._ring import PIECE_BYTES, PeerLost
from lantern.spark._tls import Identity
from tests.spark.threads import together

either_way = pytest.mark.parametrize("is_encrypted", [False, True])


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(_connecting, "CONNECTING_SECONDS", 30)


def sum_of_ranks(group):
    return int(group.sum(np.array(group.rank + 1)))


@either_way
@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_every_worker_gets_the_same_sum(size, is_encrypted):
    rng = np.random.default_rng(0)
    shapes = (), (0,), (1,), (5, 3), (size * PIECE_BYTES // 4 + 1,)
    dtypes = np.float16, np.float32, np.float64, np.int64
    cases = [(9 * rng.random((size, *shape))).astype(dtype) for shape in shapes for dtype in dtypes]
    found = together(size, lambda group: [group.sum(case[group.rank].T) for case in cases], is_encrypted)
    for case, first, *others in zip(cases, *found, strict=True):
        rounding = size * np.finfo(case.dtype).eps if case.dtype.kind == "f" else 0
        np.testing.assert_allclose(first, case.sum(0).T, rounding, strict=True)
        assert all(each.tobytes() == first.tobytes() for each in others)


@either_way
def test_messages_of_any_length_are_gathered(is_encrypted):
    messages = [np.arange(length, dtype=np.uint32) for length in (3, 0, 4_000_000)]  # more than a socket buffers
    for parts in together(3, lambda group: group.gather(messages[group.rank]), is_encrypted):
        assert [each.tobytes() for each in parts] == [each.tobytes() for each in messages]


def test_an_overflow_stops_no_worker_in_mid_sum():
    def run(group):
        with np.errstate(all="raise"):
            return group.sum(np.float32([3e38, 1])).tolist()

    assert together(2, run) == [[np.inf, 2]] * 2


def test_arrays_of_different_sizes_are_refused_by_all():
    def run(group):
        with pytest.raises(ValueError, match=r"different sizes: \[8, 16\] bytes"):
            group.sum(np.zeros(group.rank + 1))
        return sum_of_ranks(group)

    assert together(2, run) == [3, 3]


@either_way
@pytest.mark.parametrize(("leave", "error"), [("give_up", PeerFailed), ("close", PeerLost)])
def test_a_worker_that_leaves_stops_the_others(is_encrypted, leave, error):
    def run(group):
        if group.rank == 1:
            return getattr(group, leave)()
        with pytest.raises(error):
            sum_of_ranks(group)

    together(4, run, is_encrypted)


def test_workers_listen_on_their_own_address_and_only_until_they_have_met(monkeypatch):
    listeners, addresses, listen = {}, [], _connecting._listen
    monkeypatch.setattr(_connecting, "_listen", lambda host: listeners.setdefault(host, listen(host)))

    def run(group):
        return listeners[hosts[group.rank]].fileno(), sum_of_ranks(group)

    def note(roster):
        addresses.extend(listeners[host].getsockname()[0] for host in hosts)

    hosts = "127.0.0.2", "127.0.0.3", "0.0.0.0"
    assert together(3, run, on_meeting=note, hosts=hosts) == [(-1, 6)] * 3
    assert addresses == ["127.0.0.2", "127.0.0.3", "127.0.0.1"]


def all_that_arrives(link):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while more := link.recv(1 << 16):
            received += more
    return received


@either_way
def test_callers_without_the_secret_get_a_challenge_and_nothing_else(is_encrypted, monkeypatch):
    monkeypatch.setattr(_connecting, "MOST_UNPROVEN", 8)
    strangers = []

    def call_first(roster):
        for entry in roster:
            socket.create_connection(entry["address"]).close()
            for said in b"", b"GET / HTTP/1.1\r\n\r\n", bytes(64), bytes(1000):
                strangers.append(socket.create_connection(entry["address"], 30))
                strangers[-1].sendall(said)

    assert together(2, sum_of_ranks, is_encrypted, call_first) == [3, 3]
    for stranger in strangers:
        with stranger:
            assert len(all_that_arrives(stranger)) <= 32


def test_silent_callers_make_room_for_the_worker(monkeypatch):
    monkeypatch.setattr(_connecting, "MOST_UNPROVEN", 2)
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as stack:
        accepted = []
        thread = threading.Thread(target=lambda: accepted.append(_connecting._accept_proven(listener, b"key")))
        thread.start()
        *silent, worker = (stack.enter_context(socket.create_connection(listener.getsockname(), 30)) for _ in range(5))
        assert len(all_that_arrives(silent[0])) == 32
        _connecting._prove(worker, b"key")
        thread.join()
        assert stack.enter_context(accepted[0]).getpeername() == worker.getsockname()


def test_a_worker_of_another_run_is_not_let_in(monkeypatch):
    monkeypatch.setattr(_connecting, "CONNECTING_SECONDS", 2)
    with pytest.raises(PeerLost, match="worker 0 on 127.0.0.1 cannot connect with its neighbours"):
        together(2, sum_of_ranks, securities=[Security(False), Security(False)])


def test_a_listener_must_prove_the_secret_too():
    caller, listener = socket.socketpair()
    with caller, listener:
        listener.sendall(bytes(64))
        with pytest.raises(ConnectionRefusedError, match="does not know this run's secret"):
            _connecting._prove(caller, b"key")


@pytest.mark.parametrize("rank", [0, 1])
def test_another_certificate_is_refused(rank):
    with pytest.raises(PeerLost):
        together(2, sum_of_ranks, True, lambda roster: roster[rank].update(certificate=Identity().certificate))


@either_way
def test_the_wire_never_shows_the_secret_and_shows_the_data_unless_encrypted(is_encrypted):
    message, security, recorded = b"the weights of the model", Security(is_encrypted), []

    def copy(source, target):
        while more := source.recv(1 << 16):
            recorded.append(more)
            target.sendall(more)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    def relay(address):
        with tap.accept()[0] as caller, socket.create_connection(address) as listener:
            back = threading.Thread(target=copy, args=(listener, caller))
            back.start()
            copy(caller, listener)
            back.join()

    def divert(roster):
        threading.Thread(target=relay, args=(roster[1]["address"],)).start()
        roster[1]["address"] = tap.getsockname()

    def run(group):
        return group.gather(np.frombuffer(message, np.uint8))[0].tobytes()

    with socket.create_server(("127.0.0.1", 0)) as tap:
        assert together(2, run, on_meeting=divert, securities=[security] * 2) == [message] * 2
    assert (message in b"".join(recorded), security.secret in b"".join(recorded)) == (not is_encrypted, False)


def test_workers_meet_again_at_their_addresses_without_spark():
    addresses, security = together(2, lambda group: group.ring.addresses)[0], Security(False)

    def run(rank):
        time.sleep(0.1 * rank)
        with contextlib.closing(Group(rank, 2, "127.0.0.1", security, None, addresses)) as group:
            return sum_of_ranks(group)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, range(2))) == [3, 3]
    with socket.create_server(addresses[0]), pytest.raises(PeerLost, match="no longer free"):
        run(0)
