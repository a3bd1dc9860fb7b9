yaml
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources:
      - secrets
    providers:
      - aescbc:
          keys:
            - name: key1
              secret: tsYSY7pgZpdU4S967JzVePq6QdkXIGn2Fl0beThBywk=
      - identity: {}
