---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: functionsettings.tenon.dev
spec:
  group: tenon.dev
  names:
    kind: FunctionSettings
    listKind: FunctionSettingsList
    plural: functionsettings
    shortNames:
    - fnset
    singular: functionsettings
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.public
      name: Public
      type: boolean
    - jsonPath: .spec.memory
      name: Memory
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
        description: FunctionSettings adds to the Function of the same name.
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
            description: FunctionSettingsSpec is what a Function has no field for.
            properties:
              expiresAt:
                description: ExpiresAt is when the function is deleted, with its triggers,
                  packages and archives.
                format: date-time
                type: string
              memory:
                description: Memory is an instance's limit, such as 512Mi.
                pattern: ^([1-9][0-9]{0,5}(Mi|Gi|M|G))?$
                type: string
              pending:
                description: Pending was written by earlier releases. Tenon applies
                  or drops it, and removes it.
                properties:
                  applying:
                    description: Applying is set before the HTTPTrigger is changed.
                      From then on the settings cannot be dropped.
                    type: boolean
                  digest:
                    type: string
                  methods:
                    items:
                      type: string
                    type: array
                  package:
                    description: Package and Digest identify the code.
                    type: string
                  public:
                    description: Public, PublicAsync, Route and Methods are applied,
                      where set, once no call can reach the earlier code.
                    type: boolean
                  publicAsync:
                    type: boolean
                  route:
                    type: string
                  variables:
                    description: Variables take the place of the function's, from
                      the first instance of the code on.
                    items:
                      description: Variable is an environment variable, with a value
                        or that of a Secret's key.
                      properties:
                        name:
                          maxLength: 256
                          type: string
                        secretKeyRef:
                          description: SecretKey names one value of a Secret in the
                            same namespace.
                          properties:
                            key:
                              maxLength: 253
                              type: string
                            name:
                              maxLength: 253
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        value:
                          maxLength: 32768
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 200
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              public:
                description: Public, if false, has the router serve the function only
                  to its own tenant.
                type: boolean
              publicAsync:
                description: PublicAsync lets callers with no credential have their
                  calls stored.
                type: boolean
              revisions:
                description: Revisions were written by earlier releases. Tenon turns
                  them into FunctionVersions, and removes them.
                items:
                  description: Revision is an earlier release's record of one version
                    of a function's code. It is only read, to be migrated.
                  properties:
                    access:
                      description: Access is what the revision had when it was replaced.
                        A rollback gives it no more.
                      properties:
                        methods:
                          items:
                            type: string
                          type: array
                        public:
                          type: boolean
                        publicAsync:
                          type: boolean
                        route:
                          type: string
                        secrets:
                          items:
                            type: string
                          type: array
                      type: object
                    buildFailed:
                      type: boolean
                    createdAt:
                      format: date-time
                      type: string
                    deployment:
                      description: Blob names an archive as a Package does.
                      properties:
                        sha256:
                          type: string
                        url:
                          maxLength: 8192
                          type: string
                      type: object
                    entrypoint:
                      type: string
                    filename:
                      description: Filename is set for code that came as an archive.
                      type: string
                    number:
                      type: integer
                    package:
                      description: Package is the name that it has, or had, while
                        it is the function's.
                      type: string
                    rollbackOf:
                      description: RollbackOf is the number of the revision that it
                        repeats.
                      type: integer
                    source:
                      description: The rest is filled in when the Package goes. Source
                        is set only for code that is built.
                      properties:
                        sha256:
                          type: string
                        url:
                          maxLength: 8192
                          type: string
                      type: object
                  type: object
                maxItems: 100
                type: array
              stages:
                description: Stages add to the function's FunctionAliases.
                items:
                  description: Stage is what a FunctionAlias has no field for.
                  properties:
                    alias:
                      description: Alias is the name of the FunctionAlias.
                      maxLength: 253
                      type: string
                    public:
                      description: Public has the stage's own host serve callers with
                        no credential.
                      type: boolean
                    variables:
                      description: Variables win over those of the stage's version.
                      items:
                        description: Variable is an environment variable, with a value
                          or that of a Secret's key.
                        properties:
                          name:
                            maxLength: 256
                            type: string
                          secretKeyRef:
                            description: SecretKey names one value of a Secret in
                              the same namespace.
                            properties:
                              key:
                                maxLength: 253
                                type: string
                              name:
                                maxLength: 253
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          value:
                            maxLength: 32768
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 200
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - alias
                  type: object
                maxItems: 40
                type: array
                x-kubernetes-list-map-keys:
                - alias
                x-kubernetes-list-type: map
              variables:
                description: Variables win over the environment's.
                items:
                  description: Variable is an environment variable, with a value or
                    that of a Secret's key.
                  properties:
                    name:
                      maxLength: 256
                      type: string
                    secretKeyRef:
                      description: SecretKey names one value of a Secret in the same
                        namespace.
                      properties:
                        key:
                          maxLength: 253
                          type: string
                        name:
                          maxLength: 253
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    value:
                      maxLength: 32768
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
