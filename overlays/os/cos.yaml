# Container-Optimized OS. Google installs the driver, and little but /home/kubernetes/bin is writable.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: cos
spec:
  criteria: {os: cos}
  requires:
    service: [gke]
  constraints:
    - {name: OS.release.ID, value: cos}
  notices:
    - >-
      On Container-Optimized OS the bundle installs no GPU driver. Apply Google's installer from
      nvidia-driver-installer/cos in github.com/GoogleCloudPlatform/container-engine-accelerators, with driver 580
      or later. The default training images are built on CUDA 13.
  componentRefs:
    - name: gpu-operator
      overrides:
        driver: {enabled: false}
        hostPaths: {driverInstallDir: /home/kubernetes/bin/nvidia}
        toolkit: {installDir: /home/kubernetes/bin/nvidia}
    - name: nvidia-dra-driver-gpu
      ifPresent: true
      overrides:
        nvidiaDriverRoot: /home/kubernetes/bin/nvidia
