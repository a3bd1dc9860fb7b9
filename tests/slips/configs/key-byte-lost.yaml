apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources:
      - secrets
    providers:
      - aescbc:
          keys:
            - name: key1
              secret: xhJjumBml1ThL3rsnNV4+rpB2RcgafYWXRt5OEHLCQ==
      - identity: {}
