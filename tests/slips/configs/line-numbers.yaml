     1	apiVersion: apiserver.config.k8s.io/v1
     2	kind: EncryptionConfiguration
     3	resources:
     4	  - resources:
     5	      - secrets
     6	    providers:
     7	      - aescbc:
     8	          keys:
     9	            - name: key1
    10	              secret: tsYSY7pgZpdU4S967JzVePq6QdkXIGn2Fl0beThBywk=
    11	      - identity: {}
