apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources:
      - secrets
    providers:
      - aescbc:
          keys:
            - name: key1
              secret: b6c61263ba60669754e12f7aec9cd578faba41d9172069f6165d1b793841cb09
      - identity: {}
