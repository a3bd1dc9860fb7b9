apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources:
      - secrets
    providers:
      - aescbc:
          keys:
            - name: key1
              secret: dHNZU1k3cGdacGRVNFM5NjdKelZlUHE2UWRrWElHbjJGbDBiZVRoQnl3az0K
      - identity: {}
