"""Each request's record, in all the places that the operator has turned on."""

import json
from collections.abc import Callable

from coficot.errors import needs_extra
from coficot.records import Task
from coficot.server.options import ServeOptions
from coficot.server.telemetry.context import NOBODY, RequestContext
from coficot.server.telemetry.log import LOG
from coficot.server.telemetry.metrics import Metrics
from coficot.server.telemetry.trace_store import TraceStore


class Recorder:
    def __init__(self, options: ServeOptions, in_flight: Callable[[], float]) -> None:
        self.metrics = Metrics(in_flight)
        self._log_prompts = options.log_prompts
        self._spans = None
        if options.otel:
            with needs_extra("otel", "--otel"):
                from coficot.server.telemetry.spans import Spans
            self._spans = Spans()
        path = options.trace_store
        self.store = TraceStore(path, int(options.trace_store_mb * 2**20)) if path else None

    def begin(self, context: RequestContext) -> None:
        if self._spans:
            self._spans.begin(context)
        if self.store:
            context.reply = []

    def end(self, context: RequestContext, status: int, error_code: str | None) -> None:
        line = context.log_line(status, error_code)
        self.metrics.count_request(context, status)
        if self._spans:
            self._spans.end(context, line)
        # Or anyone could push the callers' traces out.
        if self.store and context.caller is not NOBODY:
            self.store.put(context, line)
        if self._log_prompts and context.request:
            line = {**line, "question": Task(context.request.messages).question}
        LOG.info(json.dumps(line))

    def close(self) -> None:
        for part in (self._spans, self.store):
            if part:
                part.close()
