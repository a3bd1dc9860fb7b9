apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources:
      - secrets
    providers:
      - aescbc:
          keys:
            - name: key1
              secret: YjZjNjEyNjNiYTYwNjY5NzU0ZTEyZjdhZWM5Y2Q1NzhmYWJhNDFkOTE3MjA2OWY2MTY1ZDFiNzkzODQxY2IwOQo=
      - identity: {}
