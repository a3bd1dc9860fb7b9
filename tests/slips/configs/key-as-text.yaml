apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources:
      - secrets
    providers:
      - aescbc:
          keys:
            - name: key1
              secret: 77+977+9EmPvv71gZu+/vVTvv70veu+/ve+/vXjvv73vv71B77+9FyBp77+9Fl0beThB77+9CQ==
      - identity: {}
