"""An HTTP/2 client that can send frames that gRPC's own client would not."""

import socket
import struct

import h2.connection
import h2.events

from rls.harness import V3_METHOD, Response
from support.runner import add_cleanup
from support.wait import TIMEOUT_S


def frame_message(message, flag=0):
    return struct.pack(">BI", flag, len(message)) + message


class Connection:
    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.ports["gRPC"]), TIMEOUT_S)
        add_cleanup(self.socket.close)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.h2 = h2.connection.H2Connection()
        self.h2.initiate_connection()
        self.responses = {}
        self.is_open = True
        self.goaways = []
        self.ping_ack_count = 0
        self.unread = b""
        self.sync()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def start_stream(self, path=V3_METHOD, method="POST", content_type="application/grpc"):
        stream = self.h2.get_next_available_stream_id()
        self.h2.send_headers(
            stream,
            [
                (":method", method),
                (":scheme", "http"),
                (":path", path),
                (":authority", "rls"),
                ("content-type", content_type),
            ],
        )
        self.responses[stream] = {"data": b""}
        return stream

    def handle_event(self, event):
        response = self.responses.get(getattr(event, "stream_id", None))
        if isinstance(event, (h2.events.ResponseReceived, h2.events.TrailersReceived)):
            response.update((name.decode(), value.decode()) for name, value in event.headers)
        elif isinstance(event, h2.events.DataReceived):
            response["data"] += event.data
            self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, (h2.events.StreamEnded, h2.events.StreamReset)):
            response["ended"] = True
        elif isinstance(event, h2.events.PingAckReceived):
            self.ping_ack_count += 1

    def receive_until(self, condition):
        """GOAWAY frames bypass h2, because it finishes no stream after receiving one."""
        while not condition():
            assert self.is_open, "the server closed the connection"
            self.flush()
            data = self.socket.recv(1 << 16)
            self.is_open = bool(data)
            self.unread += data
            while len(self.unread) >= (size := 9 + int.from_bytes(self.unread[:3], "big")):
                frame, self.unread = self.unread[:size], self.unread[size:]
                if frame[3] == 7:
                    self.goaways.append(struct.unpack(">II", frame[9:17]))
                else:
                    for event in self.h2.receive_data(frame):
                        self.handle_event(event)

    def sync(self):
        """Returns once the server has read all that was sent."""
        expected_count = self.ping_ack_count + 1
        self.h2.ping(b"12345678")
        self.receive_until(lambda: self.ping_ack_count == expected_count)

    def wait_for_response(self, stream):
        self.receive_until(lambda: "ended" in self.responses[stream])
        return self.responses[stream]

    def call(self, data, **headers):
        stream = self.start_stream(**headers)
        self.h2.send_data(stream, data, end_stream=True)
        return self.wait_for_response(stream)


def parse_remaining(response):
    assert response["grpc-status"] == "0", response
    return Response.FromString(response["data"][5:]).statuses[0].limit_remaining
