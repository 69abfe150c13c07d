# cert-manager. Nothing else in the catalog needs it.
apiVersion: trainstack/v1alpha1
kind: RecipeMixin
metadata:
  name: cert-manager
spec:
  componentRefs:
    - name: cert-manager
