apiVersion: apiserver.config.k8s.io/v1<br>
kind: EncryptionConfiguration<br>
resources:<br>
  - resources:<br>
      - secrets<br>
    providers:<br>
      - aescbc:<br>
          keys:<br>
            - name: key1<br>
              secret: tsYSY7pgZpdU4S967JzVePq6QdkXIGn2Fl0beThBywk=<br>
      - identity: {}<br>
