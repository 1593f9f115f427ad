---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: packages.fission.io
spec:
  group: fission.io
  names:
    kind: Package
    listKind: PackageList
    plural: packages
    shortNames:
    - pkg
    singular: package
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.environment.name
      name: Environment
      type: string
    - jsonPath: .status.buildstatus
      name: Build
      type: string
    - jsonPath: .status.lastUpdateTimestamp
      name: Updated
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          Package is a function's code: source to build, or a deployment ready to run.
          Its status is no subresource, because Fission's CLI writes it in plain updates.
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
            description: PackageSpec holds the archives.
            properties:
              buildcmd:
                type: string
              deployment:
                description: Archive is one file or a zip, inline or at a URL.
                properties:
                  checksum:
                    description: Checksum is the digest that a downloaded archive
                      must have.
                    properties:
                      sum:
                        pattern: ^([0-9a-fA-F]{64})?$
                        type: string
                      type:
                        enum:
                        - ""
                        - sha256
                        type: string
                    type: object
                  literal:
                    description: Literal holds up to 256 KiB, and wins over URL whatever
                      Type says.
                    format: byte
                    maxLength: 349528
                    nullable: true
                    type: string
                  type:
                    enum:
                    - ""
                    - literal
                    - url
                    type: string
                  url:
                    maxLength: 8192
                    type: string
                type: object
              environment:
                description: Reference names another object.
                properties:
                  name:
                    maxLength: 253
                    type: string
                  namespace:
                    description: Namespace must be blank or the namespace of the referring
                      object.
                    type: string
                type: object
              source:
                description: Archive is one file or a zip, inline or at a URL.
                properties:
                  checksum:
                    description: Checksum is the digest that a downloaded archive
                      must have.
                    properties:
                      sum:
                        pattern: ^([0-9a-fA-F]{64})?$
                        type: string
                      type:
                        enum:
                        - ""
                        - sha256
                        type: string
                    type: object
                  literal:
                    description: Literal holds up to 256 KiB, and wins over URL whatever
                      Type says.
                    format: byte
                    maxLength: 349528
                    nullable: true
                    type: string
                  type:
                    enum:
                    - ""
                    - literal
                    - url
                    type: string
                  url:
                    maxLength: 8192
                    type: string
                type: object
            required:
            - environment
            type: object
          status:
            description: PackageStatus is the state of a package's build.
            properties:
              buildlog:
                type: string
              buildstatus:
                enum:
                - ""
                - pending
                - running
                - succeeded
                - failed
                - none
                type: string
              lastUpdateTimestamp:
                format: date-time
                nullable: true
                type: string
              sourceDigest:
                description: |-
                  SourceDigest identifies what the last build was given, so that a source
                  that failed is built again once it has been edited.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 lower-case letters, digits and
            hyphens
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources: {}
