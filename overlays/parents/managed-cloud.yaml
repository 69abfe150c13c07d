# The parent of the services that run the control plane out of the cluster's sight.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: managed-cloud
spec:
  base: gpu-cluster
  componentRefs:
    - name: kube-prometheus-stack
      ifPresent: true
      overrides:  # these can't be scraped, and their alerts would never stop
        kubeControllerManager: {enabled: false}
        kubeScheduler: {enabled: false}
        kubeEtcd: {enabled: false}
