apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources:
      - secrets
    providers:
      - aescbc:
          keys:
            - name: key1
              secret: LW4gtsYSY7pgZpdU4S967JzVePq6QdkXIGn2Fl0beThBywkK
      - identity: {}
