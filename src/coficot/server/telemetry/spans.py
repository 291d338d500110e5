"""An OpenTelemetry span for each request, by the GenAI semantic conventions. It holds no text."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from coficot.server.protocols.adapter import Json, without_nulls
from coficot.server.telemetry.context import RequestContext

_PROPAGATOR = TraceContextTextMapPropagator()


class Spans:
    """The standard `OTEL_*` variables say where they go, and which are sampled."""

    def __init__(self) -> None:
        named = OTELResourceDetector().detect().attributes.get(SERVICE_NAME)
        self._provider = TracerProvider(
            resource=Resource.create({SERVICE_NAME: named or "coficot"})
        )
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("coficot")

    def begin(self, context: RequestContext) -> None:
        """The upstream's own spans become children of this one."""
        headers = context.call_headers.sent
        parent = _PROPAGATOR.extract(headers)
        context.span = self._tracer.start_span(context.operation, parent, trace.SpanKind.CLIENT)
        _PROPAGATOR.inject(headers, trace.set_span_in_context(context.span))

    def end(self, context: RequestContext, line: Json) -> None:
        span, usage = context.span, context.usage
        attributes = {
            "gen_ai.operation.name": context.operation,
            "gen_ai.provider.name": "coficot",
            "gen_ai.response.id": context.id,
            "gen_ai.response.finish_reasons": context.finish_reasons or None,
            "gen_ai.usage.input_tokens": usage.prompt_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.output_tokens": usage.completion_tokens,
            "error.type": line.get("error"),
            **{f"coficot.{name}": line.get(name) for name in ("caller", "cost", *context.outcome)},
        }
        if request := context.request:
            model = request.model or context.model
            span.update_name(f"{context.operation} {model}")
            attributes["gen_ai.request.model"] = model
            if context.operation != "embeddings":
                for name in ("temperature", "top_p", "max_tokens"):
                    attributes[f"gen_ai.request.{name}"] = getattr(request.sampling, name)
        span.set_attributes(without_nulls(attributes))
        if "error" in line:
            span.set_status(trace.StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        self._provider.shutdown()
