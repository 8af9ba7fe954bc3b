# Set the repository variables BACKEND_URL and, secured, BACKEND_KEY, such as `Bearer abc123`.
image: node:24

definitions:
  services:
    pipespan:
      image: registry.example.com/pipespan:0.1.0-job
      # The default would take 1024 MB from the step.
      memory: 256
      variables:
        PIPESPAN_BACKEND: $BACKEND_URL
        PIPESPAN_BACKEND_KEY: $BACKEND_KEY

pipelines:
  default:
    - step:
        name: Test
        services: [pipespan]
        script:
          # Bitbucket does not wait for a service.
          - curl --fail --silent --show-error --retry 30 --retry-delay 1 --retry-all-errors http://localhost:13133
          - export OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318
          - npm ci
          - npm test
