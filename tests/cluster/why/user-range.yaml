# Refuses users outside the namespace's range, as OpenShift's restricted constraints do.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: user-range}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: team}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
  validations:
    - expression: object.spec.containers.all(it, it.securityContext.runAsUser / 10000 == 100068)
    - expression: object.spec.?ephemeralContainers.orValue([]).all(it, it.securityContext.runAsUser / 10000 == 100068)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: user-range}
spec: {policyName: user-range, validationActions: [Deny]}
