# Every component: where its chart is, what it follows, and where the scheduling flags go.
# A component without a repository is made of our manifests alone.
apiVersion: trainstack/v1alpha1
kind: ComponentRegistry
components:
  # Training

  - name: kubeflow-trainer
    displayName: Kubeflow Trainer
    valueOverrideKeys: [kubeflowtrainer, trainer]
    helm:
      defaultRepository: oci://ghcr.io/kubeflow/charts
      defaultChart: kubeflow-trainer
      defaultVersion: 2.3.0
      defaultNamespace: kubeflow-system
    after: [gpu-operator]
    nodeScheduling:
      system:
        nodeSelectorPaths: [manager.nodeSelector, jobset.controller.nodeSelector]
        tolerationPaths: [manager.tolerations, jobset.controller.tolerations]

  - name: training-runtimes
    displayName: Training runtimes
    valueOverrideKeys: [trainingruntimes, runtimes]
    helm:
      defaultNamespace: kubeflow-system
    dependencyRefs: [kubeflow-trainer]
    after: [flux-entrypoint]
    nodeScheduling:
      accelerated:
        nodeSelectorPaths: [nodeSelector]
        tolerationPaths: [tolerations]
    manifestFiles:
      - manifests/runtimes/machine.yaml.j2
      - manifests/runtimes/torch-distributed.yaml.j2
      - manifests/runtimes/mpi-distributed.yaml.j2
      - manifests/runtimes/deepspeed-distributed.yaml.j2
      - manifests/runtimes/jax-distributed.yaml.j2
      - manifests/runtimes/flux-launch.yaml.j2
      - manifests/runtimes/flux-distributed.yaml.j2
    exampleFiles:
      - manifests/runtimes/examples.yaml.j2
      - manifests/flux/examples.yaml.j2

  - name: flux-entrypoint
    displayName: Flux entrypoint and seed
    valueOverrideKeys: [fluxentrypoint]
    helm:
      defaultNamespace: default
    perWorkloadNamespace: true
    manifestFiles:
      - manifests/flux/configmap.yaml.j2
      - manifests/flux/seed.yaml

  # GPUs

  - name: gpu-operator
    displayName: NVIDIA GPU Operator
    valueOverrideKeys: [gpuoperator]
    helm:
      defaultRepository: https://helm.ngc.nvidia.com/nvidia
      defaultChart: gpu-operator
      defaultVersion: v26.7.0
      defaultNamespace: gpu-operator
    # The operator makes its ServiceMonitors only if their CRD exists.
    after: [gke-critical-pods, kube-prometheus-stack]
    nodeScheduling:
      system:
        nodeSelectorPaths:
          - operator.nodeSelector
          - node-feature-discovery.master.nodeSelector
          - node-feature-discovery.gc.nodeSelector
        tolerationPaths:
          - operator.tolerations
          - node-feature-discovery.master.tolerations
          - node-feature-discovery.gc.tolerations
      accelerated:  # the chart has no selector for these: they follow the labels of node discovery
        tolerationPaths: [daemonsets.tolerations, node-feature-discovery.worker.tolerations]

  - name: gke-critical-pods
    displayName: GKE quota for the GPU Operator's critical pods
    helm:
      defaultNamespace: gpu-operator
    manifestFiles:
      - manifests/gke/critical-pods.yaml.j2

  - name: nvidia-dra-driver-gpu
    displayName: NVIDIA DRA driver
    valueOverrideKeys: [dradriver]
    helm:
      defaultRepository: oci://registry.k8s.io/dra-driver-nvidia/charts
      defaultChart: dra-driver-nvidia-gpu
      defaultVersion: 0.4.1
      defaultNamespace: nvidia-dra-driver
    dependencyRefs: [gpu-operator]
    nodeScheduling:
      system:
        nodeSelectorPaths: [controller.nodeSelector]
        tolerationPaths: [controller.tolerations]
      accelerated:
        nodeSelectorPaths: [kubeletPlugin.nodeSelector]
        tolerationPaths: [kubeletPlugin.tolerations]

  # Fabrics

  - name: aws-efa
    displayName: AWS EFA device plugin
    valueOverrideKeys: [awsefa, efa]
    helm:
      defaultRepository: https://aws.github.io/eks-charts
      defaultChart: aws-efa-k8s-device-plugin
      defaultVersion: v0.5.30
      defaultNamespace: kube-system
    nodeScheduling:
      accelerated:
        nodeSelectorPaths: [nodeSelector]
        tolerationPaths: [tolerations]

  - name: network-operator
    displayName: NVIDIA Network Operator
    valueOverrideKeys: [networkoperator]
    helm:
      defaultRepository: https://helm.ngc.nvidia.com/nvidia
      defaultChart: network-operator
      defaultVersion: 26.4.1
      defaultNamespace: nvidia-network-operator
    dependencyRefs: [gpu-operator]  # for its Node Feature Discovery
    nodeScheduling:
      system:
        nodeSelectorPaths: [operator.nodeSelector]
        tolerationPaths: [operator.tolerations]

  - name: nic-cluster-policy
    displayName: NIC driver and RDMA device plugin
    helm:
      defaultNamespace: nvidia-network-operator
    dependencyRefs: [network-operator]
    nodeScheduling:
      accelerated:
        tolerationPaths: [tolerations]
    manifestFiles:
      - manifests/network/nic-cluster-policy.yaml.j2

  # Scheduling

  - name: kueue
    displayName: Kueue
    helm:
      defaultRepository: oci://registry.k8s.io/kueue/charts
      defaultChart: kueue
      defaultVersion: 0.19.2
      defaultNamespace: kueue-system
    after: [kubeflow-trainer]  # its integrations wait for the CRDs of TrainJob and JobSet
    nodeScheduling:
      system:
        nodeSelectorPaths: [controllerManager.nodeSelector]
        tolerationPaths: [controllerManager.tolerations]

  - name: kueue-cluster-queue
    displayName: Kueue's default ClusterQueue
    helm:
      defaultNamespace: kueue-system
    dependencyRefs: [kueue]
    manifestFiles:
      - manifests/kueue/cluster-queue.yaml.j2

  - name: kueue-local-queue
    displayName: Kueue's default LocalQueue
    helm:
      defaultNamespace: default
    dependencyRefs: [kueue-cluster-queue]
    perWorkloadNamespace: true
    manifestFiles:
      - manifests/kueue/local-queue.yaml.j2

  - name: kai-scheduler
    displayName: KAI Scheduler
    valueOverrideKeys: [kaischeduler]
    helm:
      defaultRepository: oci://ghcr.io/kai-scheduler/kai-scheduler
      defaultChart: kai-scheduler
      defaultVersion: v0.17.0
      defaultNamespace: kai-scheduler
    after: [gpu-operator]
    nodeScheduling:
      system:
        nodeSelectorPaths: [global.nodeSelector]
        tolerationPaths: [global.tolerations]

  # Cluster services

  - name: kube-prometheus-stack
    displayName: Prometheus, Alertmanager and Grafana
    valueOverrideKeys: [prometheus, kubeprometheusstack]
    helm:
      defaultRepository: https://prometheus-community.github.io/helm-charts
      defaultChart: kube-prometheus-stack
      defaultVersion: 88.5.3
      defaultNamespace: monitoring
    after: [aws-ebs-csi-driver]  # for a team that gives Prometheus a volume
    nodeScheduling:
      system:  # the node exporter is left out, as it belongs on every node
        nodeSelectorPaths:
          - prometheus.prometheusSpec.nodeSelector
          - prometheusOperator.nodeSelector
          - prometheusOperator.admissionWebhooks.patch.nodeSelector
          - alertmanager.alertmanagerSpec.nodeSelector
          - grafana.nodeSelector
          - kube-state-metrics.nodeSelector
        tolerationPaths:
          - prometheus.prometheusSpec.tolerations
          - prometheusOperator.tolerations
          - prometheusOperator.admissionWebhooks.patch.tolerations
          - alertmanager.alertmanagerSpec.tolerations
          - grafana.tolerations
          - kube-state-metrics.tolerations
      accelerated:
        tolerationPaths: [prometheus-node-exporter.tolerations]

  - name: aws-ebs-csi-driver
    displayName: Amazon EBS CSI driver
    valueOverrideKeys: [ebscsidriver, awsebscsidriver]
    helm:
      defaultRepository: https://kubernetes-sigs.github.io/aws-ebs-csi-driver
      defaultChart: aws-ebs-csi-driver
      defaultVersion: 2.64.0
      defaultNamespace: kube-system
    nodeScheduling:
      system:  # the node plugin tolerates every taint already
        nodeSelectorPaths: [controller.nodeSelector]
        tolerationPaths: [controller.tolerations]

  - name: cert-manager
    displayName: cert-manager
    valueOverrideKeys: [certmanager]
    helm:
      defaultRepository: https://charts.jetstack.io
      defaultChart: cert-manager
      defaultVersion: v1.21.1
      defaultNamespace: cert-manager
    nodeScheduling:
      system:
        nodeSelectorPaths: [nodeSelector, webhook.nodeSelector, cainjector.nodeSelector, startupapicheck.nodeSelector]
        tolerationPaths: [tolerations, webhook.tolerations, cainjector.tolerations, startupapicheck.tolerations]
