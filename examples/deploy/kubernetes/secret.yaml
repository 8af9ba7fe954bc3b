# Fill in a copy that you do not commit. ../pipespan.env explains these, and lists the optional ones.
apiVersion: v1
kind: Secret
metadata:
  name: pipespan
stringData:
  PIPESPAN_OTLP_TOKEN: ""
  PIPESPAN_PAGE_USERS: ""
  BITBUCKET_WEBHOOK_SECRET: ""
  GITHUB_WEBHOOK_SECRET: ""
  GITLAB_WEBHOOK_SECRET: ""
  OTEL_EXPORTER_OTLP_ENDPOINT: ""
  OTEL_EXPORTER_OTLP_HEADERS: ""
