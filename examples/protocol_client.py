"""Asks the daemon about problems over the bare protocol, with a module that protoc generates:

protoc -Iproto --python_out=examples pretune.proto
python examples/protocol_client.py SOCKET 'transpose x=64x32 perm=1,0'
"""

import socket
import struct
import sys
from io import BufferedIOBase

import pretune_pb2 as messages

LENGTH = struct.Struct("<I")


def send(stream: BufferedIOBase, request: messages.Request) -> None:
    body = request.SerializeToString()
    stream.write(LENGTH.pack(len(body)) + body)
    stream.flush()


def read(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise ConnectionError("the daemon closed the connection")
    return data


def receive(stream: BufferedIOBase) -> messages.Response:
    (size,) = LENGTH.unpack(read(stream, LENGTH.size))
    return messages.Response.FromString(read(stream, size))


def ask(stream: BufferedIOBase, problems: list[str]) -> bool:
    """Prints a line for each problem, in the order of the responses."""
    all_answered = True
    send(stream, messages.Request(version=1, id=1, query=messages.Query(problems=problems)))
    for _ in problems:
        response = receive(stream)
        if response.position == 0:
            raise ConnectionError(response.message)
        if response.status == messages.OK:
            entry = response.answer.entry
            print(f"{entry.problem}: {entry.candidates[0].algo}")
        else:
            print(f"{problems[response.position - 1]}: {response.message}", file=sys.stderr)
            all_answered = False
    return all_answered


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("usage: protocol_client.py SOCKET PROBLEM...")
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(sys.argv[1])
            sys.exit(0 if ask(connection.makefile("rwb"), sys.argv[2:]) else 1)
    except OSError as error:
        sys.exit(f"{sys.argv[1]}: {error}")
