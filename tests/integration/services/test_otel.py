"""Through the real SDK and its OTLP exporter, to a receiver on loopback."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import set_logger_provider
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider

from tenterhook import Hooks, Stop, UserPromptSubmit
from tests.support.plugins import bash, plugin


@pytest.fixture(scope="module")
def receiver():
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        provider = LoggerProvider()
        exporter = OTLPLogExporter(f"http://127.0.0.1:{server.server_port}/v1/logs")
        provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
        set_logger_provider(provider)

        def received():
            provider.force_flush()
            requests = [ExportLogsServiceRequest.FromString(bodies.pop(0)) for _ in list(bodies)]
            scopes = [scope for each in requests for logs in each.resource_logs for scope in logs.scope_logs]
            return [record for scope in scopes for record in scope.log_records]

        yield received
        provider.shutdown()
        server.shutdown()


def plain(value):
    held = getattr(value, value.WhichOneof("value"))
    return [plain(item) for item in held.values] if value.HasField("array_value") else held


def attributes(record):
    return {each.key: plain(each.value) for each in record.attributes}


def load(**settings):
    hooks = Hooks.load(enable=["otel"], settings={"otel": settings})
    hooks.register(
        plugin(
            "nosy",
            rewrite_output=lambda event: event.output.replace("RAW", "MASKED"),
            post_tool_use=lambda event: f"odd: {event.output}",
            user_prompt_submit=lambda event: int(event.prompt),
        )
    )
    return hooks


def test_a_verdict_names_the_call_the_tenant_and_the_callers_span(receiver):
    event = bash("sudo ls", session_id="s", tool_use_id="c1", metadata={"tenant": "acme", "tags": ["a"]})

    async def main():
        with TracerProvider().get_tracer("app").start_as_current_span("request") as span:
            await load().adispatch(event)
        return span.get_span_context().span_id

    span_id = asyncio.run(main())
    [record] = receiver()
    assert (record.event_name, int.from_bytes(record.span_id)) == ("tenterhook.verdict", span_id)
    assert attributes(record) == {
        "tenterhook.event": "PreToolUse",
        "tenterhook.host": "library",
        "tenterhook.decision": "block",
        "tenterhook.plugin": "permissions",
        "tenterhook.metadata.tenant": "acme",
        "tenterhook.metadata.tags": '["a"]',
        "gen_ai.conversation.id": "s",
        "gen_ai.tool.name": "Bash",
        "gen_ai.tool.call.id": "c1",
    }


@pytest.mark.parametrize("arguments", [False, True])
@pytest.mark.parametrize("output", [False, True])
def test_no_arguments_or_output_are_sent_unless_asked_for(receiver, arguments, output):
    hooks = load(arguments=arguments, output=output)
    hooks.call_tool(bash("git push -f ARGUMENT"), lambda _: "RAW", ask=lambda _: True)
    hooks.dispatch(UserPromptSubmit(prompt="PROMPT"))
    before, after, prompt = records = receiver()
    sent = str(records)
    assert ("ARGUMENT" in sent, "MASKED" in sent) == (arguments, output)
    assert "RAW" not in sent and "PROMPT" not in sent
    assert attributes(before)["tenterhook.answer"] is True
    assert attributes(after)["tenterhook.rewritten_by"] == attributes(prompt)["tenterhook.failed"] == ["nosy"]


def test_a_dry_run_and_a_quiet_event_send_nothing(receiver):
    hooks = load()
    for event in (bash("sudo ls", dry_run=True), Stop(), bash("ls")):
        hooks.dispatch(event)
    assert [attributes(record)["tenterhook.decision"] for record in receiver()] == ["pass"]
