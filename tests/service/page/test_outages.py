"""The page behind real nginx, whose replicas fail in each way."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from balancers import balancer, needs_nginx, reserve_ports
from playwright.sync_api import expect

pytestmark = needs_nginx

HEADLINE = "#one-result .result:not(.stale) .headline"
STATUS = "#one-result .status"


class Replica(BaseHTTPRequestHandler):
    """Passes requests to the real server, and spoils the answer to a POST as `fault` says."""

    def do_GET(self):
        self.relay(None)

    def do_POST(self):
        self.relay(self.server.fault)

    def relay(self, fault):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if fault == "hang":
            self.rfile.read()  # until nginx hangs up
            self.server.abandoned.set()
        if fault in ("hang", "crash"):
            return
        answer = self.server.real.request(self.command, self.path, content=body)
        self.send_response(answer.status_code)
        for name in ("Content-Type", "Content-Length"):
            self.send_header(name, answer.headers[name])
        self.end_headers()
        self.wfile.write(answer.content[:-10] if fault == "cut" else answer.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def failing(open_page, server, tmp_path):
    """Gives a page that had an answer, and then an edit that met the fault. It must recover."""

    @contextmanager
    def opened(fault, changes=None, refusals=()):
        with (
            ThreadingHTTPServer(("127.0.0.1", 0), Replica) as replica,
            reserve_ports(1) as [port],
            balancer(tmp_path, port, *[replica.server_port] * 3, changes=changes) as url,
        ):
            replica.real, replica.fault, replica.abandoned = server.client, None, threading.Event()
            threading.Thread(target=replica.serve_forever, daemon=True).start()
            try:
                with open_page("/ui#kinds", home=url, refusals=refusals) as page:
                    expect(page.locator(HEADLINE)).to_be_visible()
                    replica.fault = fault
                    page.get_by_label("size").fill("3")
                    yield page, replica
                    expect(page.locator(STATUS)).to_contain_text("The answer below is out of date")
                    replica.fault = None
                    page.get_by_role("button", name="Try again").click()
                    expect(page.locator(HEADLINE)).to_have_text("=1+1")
            finally:
                replica.shutdown()

    return opened


def test_a_connection_that_is_cut_during_the_answer_is_reported(failing):
    unbuffered = {"proxy_http_version": "proxy_buffering off; proxy_http_version"}
    with failing("cut", unbuffered, ["ERR_CONTENT_LENGTH_MISMATCH"]) as (page, _):
        expect(page.locator(STATUS)).to_contain_text("The connection was cut during the answer")


def test_a_server_that_hangs_is_reported_and_its_request_can_be_cancelled(failing):
    with failing("hang") as (page, replica):
        expect(page.locator(STATUS)).to_contain_text("The server has not answered yet")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator(STATUS)).to_contain_text("Cancelled")
        assert replica.abandoned.wait(60)


def test_a_503_from_the_balancer_is_reported_with_its_cause(failing):
    with failing("crash", refusals=[503]) as (page, _):
        expect(page.locator(STATUS)).to_contain_text("unavailable (503): no replica answered.")


def test_a_proxys_own_502_page_is_reported_in_words(failing):
    with failing("crash", {"error_page 502 504 = @unavailable;": ""}, [502]) as (page, _):
        expect(page.locator(STATUS)).to_contain_text("could not reach the server (502)")
