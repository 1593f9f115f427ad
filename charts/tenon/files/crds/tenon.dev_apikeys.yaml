---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: apikeys.tenon.dev
spec:
  group: tenon.dev
  names:
    kind: APIKey
    listKind: APIKeyList
    plural: apikeys
    singular: apikey
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.label
      name: Label
      type: string
    - jsonPath: .spec.scopes
      name: Scopes
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: APIKey lets a program act for the tenant. Deleting it revokes
          the key.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: APIKeySpec holds all but the key itself.
            properties:
              createdBy:
                description: CreatedBy is the e-mail address or subject of whoever
                  made it.
                type: string
              expiresAt:
                format: date-time
                type: string
              label:
                description: Label is what its owner calls it.
                maxLength: 100
                type: string
              scopes:
                items:
                  enum:
                  - read
                  - invoke
                  - deploy
                  type: string
                maxItems: 8
                type: array
              sha256:
                description: SHA256 is the digest of the whole key, in hex.
                pattern: ^[0-9a-f]{64}$
                type: string
            required:
            - scopes
            - sha256
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
