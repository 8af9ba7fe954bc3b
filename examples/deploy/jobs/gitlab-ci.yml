# For .gitlab-ci.yml. Set the CI/CD variables BACKEND_URL and, masked, BACKEND_TOKEN.
test:
  image: node:24
  services:
    - name: registry.example.com/pipespan:0.1.0-job
      alias: pipespan
  variables:
    # The service takes OTLP without credentials, so keep the runner's other jobs off its network.
    FF_NETWORK_PER_BUILD: "true"
    PIPESPAN_HOST: 0.0.0.0
    # A service gets the variables of this file, but not those of the project's settings.
    PIPESPAN_BACKEND: $BACKEND_URL
    PIPESPAN_BACKEND_KEY: Bearer $BACKEND_TOKEN
    OTEL_EXPORTER_OTLP_ENDPOINT: http://pipespan:4318
  script:
    # The runner goes on with a warning if a service does not start.
    - curl --fail --silent --show-error --retry 30 --retry-delay 1 --retry-all-errors http://pipespan:13133
    - npm ci
    - npm test
