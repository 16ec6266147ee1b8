# As a generator writes it, with a null timestamp, a status, and the schema features that the API server knows.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  creationTimestamp: null
  name: widgets.example.test
spec:
  group: example.test
  names: {kind: Widget, plural: widgets}
  preserveUnknownFields: false
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          status:
            type: object
            properties: {count: {type: integer, maximum: 9223372036854775807}}
          spec:
            type: object
            required: [size, mode]
            properties:
              size: {type: integer, minimum: 1}
              mode: {type: string, default: "on", enum: ["on", =, 2001-01-01]}
              text: {type: string, description: "${x} {{ y }}"}
              month: {type: string, maxLength: 4, pattern: "^((?i)may|june)$"}
              ratio: {type: number, maximum: 1, exclusiveMaximum: true}
              enabled: {type: boolean}
              note: {type: string, nullable: true}
              port: {x-kubernetes-int-or-string: true}
              limit: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
              raw: {type: object, x-kubernetes-preserve-unknown-fields: true}
              counts: {type: object, maxProperties: 1, additionalProperties: {type: integer}}
              tags: {type: array, maxItems: 2, x-kubernetes-list-type: set, items: {type: string}}
              parts:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties: {name: {type: string}, size: {type: integer}}
              source:
                type: object
                oneOf: [{required: [name]}, {required: [size]}]
                properties: {name: {type: string}, size: {type: integer}}
status:
  acceptedNames: {kind: "", plural: ""}
  conditions: []
  storedVersions: []
