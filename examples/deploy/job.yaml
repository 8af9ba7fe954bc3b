# A CI job's service: it masks what the job's tools send, and passes it on. The container dies with the job, so
# nothing is queued or held, and a sender gets its 2xx only once the backend has the data.
#
#   PIPESPAN_BACKEND          the backend's OTLP/HTTP address, or that of a central pipespan
#   PIPESPAN_BACKEND_KEY      its credential, such as `Bearer abc123`
#   PIPESPAN_BACKEND_HEADER   the header for that, if not `authorization`
#   PIPESPAN_HOST             `0.0.0.0` where the job is in another container's network

extensions:
  health_check:
    endpoint: ${env:PIPESPAN_HOST:-localhost}:13133

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:PIPESPAN_HOST:-localhost}:4317
      http:
        endpoint: ${env:PIPESPAN_HOST:-localhost}:4318

processors:
  memory_limiter: {check_interval: 100ms, limit_percentage: 80}
  secrets:

exporters:
  # Not `otlp_env`: in a job its variables name this collector, and without them it would answer 2xx and drop.
  otlp_http:
    endpoint: ${env:PIPESPAN_BACKEND}
    headers:
      - name: ${env:PIPESPAN_BACKEND_HEADER:-authorization}
        value: ${env:PIPESPAN_BACKEND_KEY:-}
    sending_queue: {enabled: false}
    # An SDK waits 10 seconds, and retries a 503 itself.
    timeout: 5s
    retry_on_failure: {enabled: false}

service:
  extensions: [health_check]
  telemetry:
    metrics: {level: none}
  pipelines:
    traces: {receivers: [otlp], processors: [memory_limiter, secrets], exporters: [otlp_http]}
    metrics: {receivers: [otlp], processors: [memory_limiter, secrets], exporters: [otlp_http]}
    logs: {receivers: [otlp], processors: [memory_limiter, secrets], exporters: [otlp_http]}
