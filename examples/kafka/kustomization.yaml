# kubectl apply -k examples/kafka, once the Secrets `pipespan-edge` and `pipespan-consumer` hold the variables
# that edge.yaml and consumer.yaml list. The image must be built with the feature `kafka`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes/edges.yml
  - kubernetes/consumers.yml
configMapGenerator:
  - {name: pipespan-edge, files: [edge.yaml]}
  - {name: pipespan-consumer, files: [consumer.yaml]}
images:
  - {name: pipespan, newName: registry.example.com/pipespan, newTag: 0.1.0}
