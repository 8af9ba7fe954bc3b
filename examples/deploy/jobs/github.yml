# A workflow for .github/workflows/. Set the variable BACKEND_URL and the secret BACKEND_TOKEN.
name: Test

on: push

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    services:
      pipespan:
        image: registry.example.com/pipespan:0.1.0-job
        env:
          PIPESPAN_HOST: 0.0.0.0
          PIPESPAN_BACKEND: ${{ vars.BACKEND_URL }}
          PIPESPAN_BACKEND_KEY: Bearer ${{ secrets.BACKEND_TOKEN }}
        # A job with `container:` needs no ports, and calls the host `pipespan` in place of `localhost`.
        ports:
          - 127.0.0.1:4317:4317
          - 127.0.0.1:4318:4318
          - 127.0.0.1:13133:13133
        options: --memory 256m
    env:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://localhost:4318
    steps:
      - uses: actions/checkout@v5
      # GitHub waits only for a --health-cmd, and the image has no shell to run one.
      - run: curl --fail --silent --show-error --retry 30 --retry-delay 1 --retry-all-errors http://localhost:13133
      - run: npm ci
      - run: npm test
