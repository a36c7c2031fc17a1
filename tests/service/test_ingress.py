"""Behind an ingress: a path prefix, other origins' pages, and traces."""

import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from balancers import balancer, needs_nginx, reserve_ports
from browsers import chromium, visit
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from playwright.sync_api import expect
from servers import ASAMBLEA, PATIENCE, Server, environment, wait_until
from traffic import NAME, body

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@contextmanager
def site():
    """A server that gives an empty page, and keeps what is posted to it."""
    posted = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", "0")
            self.end_headers()

        def do_POST(self):
            posted.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", posted
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def listed():
    with site() as (origin, _):
        yield origin


@pytest.fixture(scope="module")
def server(serve, two_versions, listed):
    env = {"ASAMBLEA_CORS_ORIGINS": f"https://other.example, {listed.upper()}/"}
    return serve(two_versions, "--root-path", "/team/scoring/", env=env)


@needs_nginx
@pytest.mark.parametrize("passed_on", ["/", ""], ids=["stripped", "kept"])
def test_the_pages_work_behind_nginx_under_a_prefix(server, browser, tmp_path, passed_on):
    changes = {
        "location / {": "location /team/scoring/ {",
        "http://replicas;": f"http://replicas{passed_on};",
    }
    with (
        reserve_ports(1) as [port],
        balancer(tmp_path, port, *[server.port] * 3, changes=changes) as url,
    ):
        home = f"{url}/team/scoring/"
        assert httpx.post(f"{home}predict", content=body(0), trust_env=False).status_code == 200
        with visit(browser, f"{home}ui", home=home) as page:
            page.locator("#one-form button.primary").click()
            expect(page.locator("#one-result .headline")).to_be_visible()
        with visit(browser, f"{home}docs", home=home) as page:
            page.locator(".opblock-post .opblock-summary-control").first.click()
            with page.expect_response(lambda response: "/predict" in response.url) as asked:
                page.get_by_role("button", name="Execute").click()
            assert asked.value.json()["model"] == NAME


ASK = """([url, body]) => fetch(url, {method: "POST", body, headers: {
    "Content-Type": "application/json", "Authorization": "Bearer key"
}}).then(answer => [answer.status, answer.headers.has("X-Request-ID")], () => "blocked")"""


def test_only_the_pages_of_listed_origins_may_ask(server, registry_server, browser, listed):
    with site() as (unlisted, _), browser.new_page() as page:
        for origin, asked, content, expected in [
            (listed, server, body(0), [200, True]),
            (listed, server, b"{", [400, True]),
            (unlisted, server, body(0), "blocked"),
            (listed, registry_server, b"{", "blocked"),
        ]:
            page.goto(origin)
            assert page.evaluate(ASK, [f"{asked.url}/predict", content.decode()]) == expected


@pytest.mark.parametrize(
    ("name", "value"), [("ASAMBLEA_CORS_ORIGINS", "*"), ("ASAMBLEA_ROOT_PATH", "scoring")]
)
def test_a_setting_that_cannot_work_is_refused_with_an_example(name, value):
    env = environment({name: value})
    ended = subprocess.run([ASAMBLEA, "serve", "--port=0"], env=env, capture_output=True, text=True)
    assert ended.returncode == 1
    assert name in ended.stderr and "such as" in ended.stderr


def test_spans_continue_the_callers_trace_and_follow_its_sampling(two_versions):
    with site() as (collector, posted):
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector, "ASAMBLEA_DRAIN_SECONDS": 0}
        with Server(two_versions, env=env) as server:
            for content, flags in [(body(0), "01"), (b"{", "01"), (body(0), "00")]:
                headers = {"traceparent": f"00-{TRACE}-{PARENT}-{flags}"}
                server.client.post("/predict?rule=mean", content=content, headers=headers)
            server.client.get("/health/live")
            server.client.get(f"/models/{NAME}", headers={"traceparent": "nonsense"})
            server.process.terminate()  # which sends the spans that still wait
            assert server.process.wait(PATIENCE) == 0
    assert {path for path, _ in posted} == {"/v1/traces"}
    sent = [
        r for _, data in posted for r in ExportTraceServiceRequest.FromString(data).resource_spans
    ]
    good, bad, own = [span for each in sent for span in each.scope_spans[0].spans]

    def attributes(holder):
        return {a.key: a.value.string_value or a.value.int_value for a in holder.attributes}

    assert attributes(sent[0].resource)["service.name"] == "asamblea"
    for span, status in [(good, 200), (bad, 400)]:
        assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
        assert (span.name, attributes(span)["http.response.status_code"]) == (
            "POST /predict",
            status,
        )
        assert span.start_time_unix_nano < span.end_time_unix_nano
    assert (attributes(good)["asamblea.model"], attributes(good)["asamblea.version"]) == (NAME, 1)
    assert (own.name, own.parent_span_id) == ("GET /models/{name}", b"")


def test_an_exporter_that_we_lack_is_logged_and_stops_nothing(two_versions):
    with Server(two_versions, env={"OTEL_TRACES_EXPORTER": "zipkin"}) as server:
        assert server.client.post("/predict", content=body(0)).status_code == 200
        wait_until(lambda: "no spans are sent" in server.log(), "the warning")
