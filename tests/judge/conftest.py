import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from monosem.attribution.explanations import Explanations
from monosem.cohorts.study import Cohort, Field
from monosem.settings import KEY_VARIABLE, JudgeSettings


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        step = self.server.script.pop(0) if self.server.script else "Answer: Group 1"
        if isinstance(step, str):
            step = 200, {"choices": [{"message": {"content": step}, "finish_reason": "stop"}]}, {}
        status, content, headers = step
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)


@pytest.fixture
def serve():
    """Starts a loopback server that plays a script of replies or (status, body, headers)."""
    servers = []

    def start(*script):
        server = HTTPServer(("127.0.0.1", 0), Handler)
        server.script, server.seen = list(script), []
        server.root = f"http://127.0.0.1:{server.server_port}"
        server.settings = JudgeSettings(url=f"{server.root}/v1", model="m", retries=2, backoff=0)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def no_network(monkeypatch):
    """Any look-up or socket fails the test, before it can reach anything."""
    for call in ("socket", "getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(socket, call, lambda *_, **__: pytest.fail("the network was used"))


@pytest.fixture
def experiment():
    """Makes people with a token for each wording, value and semicolon. Only `sign` tells."""

    def make(sizes, fields=8):
        classes = tuple(f"Class{letter}" for letter in "ABCD"[: len(sizes)])
        codes = [c for c, size in enumerate(sizes) for _ in range(size)]
        ids = [f"id{i}" for i in range(len(codes))]
        names = ["sign", *(f"fld{j}" for j in range(1, fields))]
        cells = [[f"s{c:02}", *[f"{i:03}"] * (fields - 1)] for i, c in enumerate(codes)]
        people = Cohort(
            "test",
            tuple(Field(name, name, "all", "category") for name in names),
            classes,
            pd.DataFrame(cells, ids, names),
            pd.Series([classes[c] for c in codes], ids),
            pd.Series("test", ids),
        )
        spans = people.records()[0].spans
        ends = [end for s in spans for end in (s.value_start - 1, s.value_end, s.end)]
        n, scores = len(ids), torch.zeros(len(ids), 1, 3 * fields)
        sharp, blunt = scores.clone(), scores.clone()
        sharp[..., 1], blunt[..., 4] = -1, 1
        explained = Explanations(
            patients=tuple(ids),
            field=torch.arange(fields).repeat_interleave(3).repeat(n, 1),
            is_value=torch.tensor([False, True, False]).repeat(n, fields),
            end=torch.tensor(ends).repeat(n, 1),
            logits=torch.zeros(n, 1, len(sizes)),
            start_logits=torch.zeros(n, 1, len(sizes)),
            distance=torch.zeros(n, 0),
            scores={("teo", "sae"): sharp, ("teo", "position"): blunt},
        )
        return explained, people

    return make
