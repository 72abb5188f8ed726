"""Makes known calls through the OpenAI SDK and its OpenTelemetry instrumentation, to a scripted server, and exits.

Usage: assistant.py TEXT. The text is in every prompt, reply and tool call. The SDKs read the rest from OTEL_ variables.

Each of three runs of an agent asks gpt-4o twice, with a tool call in between: 1,200 tokens in and 30 out, and then as a
stream 1,500 in and 256 out. Then come two embeddings of 40 tokens, a reply of gpt-4o-mini that is cut off at 100 in and
16 out, and a call to gpt-4o that is refused with 429.
"""

import json
import logging
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import openai
from openai.types.chat import ChatCompletionMessageParam
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind

Json = dict[str, Any]

TEXT = sys.argv[1]
SNAPSHOTS = {"gpt-4o": "gpt-4o-2024-08-06", "gpt-4o-mini": "gpt-4o-mini-2024-07-18"}


def usage(prompt_tokens: int, completion_tokens: int = 0) -> Json:
    total_tokens = prompt_tokens + completion_tokens
    return {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens, "total_tokens": total_tokens}


class ScriptedServer(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass

    def reply(self, status: int, body: str, content_type: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        common = {"id": "1", "created": 1, "model": SNAPSHOTS.get(request["model"], request["model"])}
        if request.get("user") == "over-quota":
            self.reply(429, json.dumps({"error": {"message": "Rate limit reached", "code": "rate_limit_exceeded"}}))
        elif self.path.endswith("/embeddings"):
            self.reply(200, json.dumps({**common, "data": [{"index": 0, "embedding": [0.5]}], "usage": usage(40)}))
        elif request.get("stream"):
            chunks: list[Json] = [
                {"choices": [{"index": 0, "delta": {"role": "assistant", "content": TEXT}}]},
                {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
                {"choices": [], "usage": usage(1500, 256)},
            ]
            events = [json.dumps({**common, **chunk}) for chunk in chunks] + ["[DONE]"]
            self.reply(200, "".join(f"data: {event}\n\n" for event in events), "text/event-stream")
        elif request.get("tools"):
            function = {"name": "find_order", "arguments": json.dumps({"customer": TEXT})}
            asks: Json = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
            choice = {"index": 0, "finish_reason": "tool_calls", "message": asks}
            self.reply(200, json.dumps({**common, "choices": [choice], "usage": usage(1200, 30)}))
        else:
            choice = {"index": 0, "finish_reason": "length", "message": {"role": "assistant", "content": TEXT}}
            self.reply(200, json.dumps({**common, "choices": [choice], "usage": usage(100, 16)}))


# The SDK only logs an export that fails. The test reads it from stderr.
logging.basicConfig(level=logging.ERROR)

server = HTTPServer(("127.0.0.1", 0), ScriptedServer)
threading.Thread(target=server.serve_forever, daemon=True).start()

traces = TracerProvider()
traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
logs = LoggerProvider()
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
metrics = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())])
instrumentor: Any = OpenAIInstrumentor
instrumentor().instrument(tracer_provider=traces, logger_provider=logs, meter_provider=metrics)

tracer = traces.get_tracer("assistant")
client = openai.OpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="unused", max_retries=0)
question: list[ChatCompletionMessageParam] = [{"role": "system", "content": TEXT}, {"role": "user", "content": TEXT}]


def run_agent() -> None:
    # As frameworks do, the agent's span repeats the usage of its calls.
    agent: dict[str, str | int] = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "support",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 2700,
        "gen_ai.usage.output_tokens": 286,
    }
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_order"}
    with tracer.start_as_current_span("invoke_agent support", attributes=agent):
        client.chat.completions.create(
            model="gpt-4o", messages=question, tools=[{"type": "function", "function": {"name": "find_order"}}]
        )
        with tracer.start_as_current_span("execute_tool find_order", attributes=tool) as span:
            span.set_attributes({"gen_ai.tool.call.arguments": TEXT, "gen_ai.tool.call.result": TEXT})
        stream = client.chat.completions.create(
            model="gpt-4o",
            messages=[*question, {"role": "tool", "tool_call_id": "1", "content": TEXT}],
            stream=True,
            stream_options={"include_usage": True},
        )
        list(stream)


for _ in range(3):
    with tracer.start_as_current_span("POST /ask", kind=SpanKind.SERVER):
        run_agent()
with tracer.start_as_current_span("POST /summarise", kind=SpanKind.SERVER):
    for _ in range(2):
        client.embeddings.create(model="text-embedding-3-small", input=TEXT)
    client.chat.completions.create(model="gpt-4o-mini", messages=question, max_tokens=16)
    try:
        client.chat.completions.create(model="gpt-4o", messages=question, user="over-quota")
    except openai.RateLimitError:
        pass
traces.shutdown()
logs.shutdown()
metrics.shutdown()
