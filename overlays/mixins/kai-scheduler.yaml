# The KAI scheduler, which then places each job's pods as a gang.
apiVersion: trainstack/v1alpha1
kind: RecipeMixin
metadata:
  name: kai-scheduler
spec:
  componentRefs:
    - name: kai-scheduler
    - name: training-runtimes
      overrides:
        schedulerName: kai-scheduler
        podLabels:
          kai.scheduler/queue: default-queue
