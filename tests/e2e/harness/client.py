"""A client that shows exactly which bytes came back, in RESP2 or RESP3."""

import io
import select
import socket

import redis

from .addresses import connect, host_and_port, is_unix
from .waiting import PATIENCE


class Error(str):
    """An error reply, without its leading minus."""


class Push(list):
    """A RESP3 push frame."""


def encode(*arguments):
    parts = [a if isinstance(a, (bytes, bytearray)) else str(a).encode() for a in arguments]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)


def read_frame(stream):
    """Returns the bytes of one whole frame. Raises ConnectionError if the stream ends first."""
    pieces = []
    missing = 1
    while missing:
        line = stream.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError(f"closed after {b''.join(pieces + [line])[-200:]!r}")
        pieces.append(line)
        missing -= 1
        kind = line[:1]
        if kind in b"$=!" and (length := int(line[1:])) >= 0:
            pieces.append(stream.read(length + 2))
            if len(pieces[-1]) < length + 2:
                raise ConnectionError(f"closed inside a bulk of {length} bytes")
        elif kind in b"*~>":
            missing += max(int(line[1:]), 0)
        elif kind in b"%|":
            missing += 2 * int(line[1:]) + (kind == b"|")
    return b"".join(pieces)


def decode(frame):
    """A frame as Python values: str for a status, bytes for a bulk, Error, Push, dict, list, number, None."""
    return _decode_next(io.BytesIO(frame))


def _decode_next(stream):
    line = stream.readline()
    kind, rest = line[:1], line[1:-2]
    if kind == b"_" or line in (b"$-1\r\n", b"*-1\r\n"):
        return None
    if kind in b"+-":
        return (Error if kind == b"-" else str)(rest.decode(errors="backslashreplace"))
    if kind in b"$=!":
        body = stream.read(int(rest) + 2)[4 if kind == b"=" else 0:-2]
        return Error(body.decode(errors="backslashreplace")) if kind == b"!" else body
    if kind in b"*~>":
        return (Push if kind == b">" else list)(_decode_next(stream) for _ in range(int(rest)))
    if kind in b"%|":
        pairs = {_decode_next(stream): _decode_next(stream) for _ in range(int(rest))}
        return pairs if kind == b"%" else _decode_next(stream)
    return {b":": int, b"(": int, b",": float, b"#": b"t".__eq__}[kind](rest)


class Client:
    """One connection. `tls` is an ssl.SSLContext."""

    def __init__(self, address, protocol=2, password=None, user=None, timeout=PATIENCE, tls=None):
        self.socket = connect(address, timeout)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host_and_port(address)[0])
        self._stream = self.socket.makefile("rb")
        if password is not None:
            reply = self.call("AUTH", *([user] if user else []), password)
            assert reply == b"+OK\r\n", reply
        if protocol == 3:
            reply = self.call("HELLO", 3)
            assert reply.startswith(b"%"), reply

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def send(self, *arguments):
        self.send_raw(encode(*arguments))

    def send_raw(self, data):
        self.socket.sendall(data)

    def read(self):
        """The bytes of the next reply."""
        return read_frame(self._stream)

    def call(self, *arguments):
        self.send(*arguments)
        return self.read()

    def value(self, *arguments):
        return decode(self.call(*arguments))

    def pipeline(self, commands):
        """Writes every command before reading any reply, and returns each reply's bytes."""
        requests = [encode(*command) for command in commands]
        self.send_raw(b"".join(requests))
        return [self.read() for _ in requests]

    def read_to_end(self):
        """Waits for the other side to close, and returns what it sent first."""
        received = bytearray()
        try:
            while piece := self._stream.read1():
                received += piece
        except ConnectionResetError:
            pass
        return bytes(received)

    def has_input(self, within=0):
        """Whether a read would find bytes or the end, waiting up to `within` seconds. Not for TLS."""
        timeout = self.socket.gettimeout()
        self.socket.setblocking(False)
        try:
            buffered = self._stream.peek()
        finally:
            self.socket.settimeout(timeout)
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return bool(buffered or poll.poll(within * 1000))

    def finish_sending(self):
        self.socket.shutdown(socket.SHUT_WR)

    def close(self):
        self._stream.close()
        self.socket.close()


class Endpoint:
    """Something with an `address` that speaks RESP. Its `lab` closes the clients made here."""

    password = None

    @property
    def port(self):
        return host_and_port(self.address)[1]

    def client(self, address=None, **options):
        options.setdefault("password", self.password)
        return self.lab.own(Client(address or self.address, **options))

    def redis(self, **options):
        """A redis-py client."""
        if is_unix(self.address):
            where = {"unix_socket_path": self.address}
        else:
            where = dict(zip(("host", "port"), host_and_port(self.address)))
        made = redis.Redis(**{**where, "password": self.password, "socket_timeout": PATIENCE, **options})
        self.lab.on_close(made.connection_pool.disconnect)
        return made

    def call(self, *arguments):
        """One command on a new connection; returns the reply's bytes."""
        with Client(self.address, password=self.password) as client:
            return client.call(*arguments)

    def value(self, *arguments):
        return decode(self.call(*arguments))

    def info(self, *sections):
        lines = self.value("INFO", *sections).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)
