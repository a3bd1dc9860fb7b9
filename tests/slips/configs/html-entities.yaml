apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
&nbsp;&nbsp;- resources:
&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;- secrets
&nbsp;&nbsp;&nbsp;&nbsp;providers:
&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;- aescbc:
&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;keys:
&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;- name: key1
&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;secret: tsYSY7pgZpdU4S967JzVePq6QdkXIGn2Fl0beThBywk=
&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;&nbsp;- identity: {}
