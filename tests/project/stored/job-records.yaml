apiVersion: trainstack.io/v1alpha1
kind: JobRecord
metadata:
  labels:
    trainstack.io/closed: "1798776736"
    trainstack.io/job: job-0de5
    trainstack.io/size: "1208"
    trainstack.io/uid: 05010f7e-740a-4d8f-8583-d3354d24ae0b
  name: job-0de5-05010f7e
  namespace: llm
spec:
  attempts:
  - borrowed: 160
    end: 1798776699
    ending:
      blames_node: true
      exit:
        at: 1798776695
        code: 3
        container: node
        reason: Error
      id: crash
      message: 'the pod job-0de5-node-0-1-hxt92 on node-1 failed first: it ended with exit code 3.'
      node: node-1
      pod: job-0de5-node-0-1-hxt92
    gpus: 16
    held: 320
    jobset: 01f8c931-ca78-4d64-9aee-1fb58f56e9dc
    newest: 1798776679
    nodes:
    - node-1
    - node-2
    number: 0
    start: 1798776679
  - borrowed: 189
    end: 1798776727
    ending:
      id: complete
      message: it completed.
    gpus: 16
    held: 368
    jobset: 01f8c931-ca78-4d64-9aee-1fb58f56e9dc
    newest: 1798776704
    nodes:
    - node-1
    - node-2
    number: 1
    restart: 1
    start: 1798776704
  closed: 1798776736
  created: 1798776678
  deleted: 1798776732
  ended: 1798776731
  gpus: 16
  job: job-0de5
  message: jobset completed successfully
  namespace: llm
  outcome: complete
  queue: default
  reason: AllJobsCompleted
  runtime: torch-distributed-fullnode
  size: 2
  state: complete
  suspended: 1798776678
  uid: 05010f7e-740a-4d8f-8583-d3354d24ae0b
  user: system:serviceaccount:llm:member
---
apiVersion: trainstack.io/v1alpha1
kind: JobRecord
metadata:
  labels:
    trainstack.io/closed: "1798776876"
    trainstack.io/job: job-3967
    trainstack.io/size: "1148"
    trainstack.io/uid: e451cb8e-876c-4b8c-b7dd-68d0cc13024d
  name: job-3967-e451cb8e
  namespace: llm
spec:
  attempts:
  - borrowed: 96
    end: 1798776825
    ending:
      id: preempted
      message: 'Kueue preempted it: Preempted to accommodate a workload (UID: 8043700d-53ff-47ce-abde-5ac8928aa917, JobUID: 12275b0a-f402-4e16-9322-682628880f18) due to reclamation within the cohort; preemptor path: /teams/team-vision; preemptee path: /teams/team-llm.'
    gpus: 16
    held: 192
    jobset: 49f036b7-da14-4e1f-b5ce-7eea72b41001
    newest: 1798776813
    nodes:
    - node-1
    - node-2
    number: 0
    start: 1798776813
  - borrowed: 112
    end: 1798776872
    ending:
      id: cancelled
      message: it was cancelled.
    gpus: 16
    held: 240
    jobset: 49f036b7-da14-4e1f-b5ce-7eea72b41001
    newest: 1798776856
    nodes:
    - node-1
    - node-2
    number: 1
    start: 1798776856
  closed: 1798776876
  created: 1798776812
  deleted: 1798776868
  ended: 1798776868
  gpus: 16
  job: job-3967
  namespace: llm
  outcome: cancelled
  queue: default
  runtime: torch-distributed-fullnode
  size: 2
  state: cancelled
  suspended: 1798776821
  uid: e451cb8e-876c-4b8c-b7dd-68d0cc13024d
  user: system:serviceaccount:llm:member
---
apiVersion: trainstack.io/v1alpha1
kind: JobRecord
metadata:
  labels:
    trainstack.io/closed: "1798778357"
    trainstack.io/job: torch-d1d0
    trainstack.io/size: "1241"
    trainstack.io/uid: 52cb036e-b4fc-43cb-bd2f-b7535aed37bc
  name: torch-d1d0-52cb036e
  namespace: default
spec:
  attempts:
  - end: 1798778342
    ending:
      blames_node: true
      id: hung
      message: 'it hung, and was restarted. The pod torch-d1d0-node-0-1-zh4tn on node-1 stopped: rank 1 is stopped by a signal, such as SIGSTOP.'
      node: node-1
      pod: torch-d1d0-node-0-1-zh4tn
    hang:
      finding: 'The pod torch-d1d0-node-0-1-zh4tn on node-1 stopped: rank 1 is stopped by a signal, such as SIGSTOP.'
      is_restarted: true
      limit: 20
      node: node-1
      pod: torch-d1d0-node-0-1-zh4tn
      since: 1798778316
      until: 1798778342
    hang_restarts: 1
    jobset: 53845141-5615-46e6-9086-ef398099774b
    newest: 1798778298
    nodes:
    - node-1
    - node-2
    number: 0
    start: 1798778298
  - end: 1798778353
    ending:
      id: cancelled
      message: it was cancelled.
    hang_restarts: 1
    jobset: 53845141-5615-46e6-9086-ef398099774b
    newest: 1798778343
    nodes:
    - node-1
    - node-2
    number: 1
    restart: 1
    start: 1798778343
  closed: 1798778357
  created: 1798778298
  deleted: 1798778349
  ended: 1798778349
  gpus: 0
  job: torch-d1d0
  namespace: default
  outcome: cancelled
  runtime: torch-revived
  size: 2
  state: cancelled
  uid: 52cb036e-b4fc-43cb-bd2f-b7535aed37bc
  user: admin
---
apiVersion: trainstack.io/v1alpha1
kind: JobRecord
metadata:
  labels:
    trainstack.io/job: job-db34
    trainstack.io/size: "552"
    trainstack.io/uid: 362c6cb3-17cc-4d67-8dd8-8a8e38a5396b
  name: job-db34-362c6cb3
  namespace: llm
spec:
  attempts:
  - jobset: fb596f6b-164f-463b-b271-4fc3f766a119
    newest: 1798779002
    number: 0
    pods: eJyLrlbKS8xNVbJSUMrKT9JNSTI20c3LT0nVNQDCFIu8qiolHQWl4pz8EuxKQLIgDkgWLGgIEkkuSk0sSU0BChqaW1qYm1saGBgBhQtyEpMxRYtLEovQFJsAhdMLSouBYha1sQDgtiyn
    share_since: 1
  created: 1798779001
  gpus: 8
  job: job-db34
  namespace: llm
  queue: default
  runtime: torch-distributed-fullnode
  size: 1
  state: running
  suspended: 1798779001
  uid: 362c6cb3-17cc-4d67-8dd8-8a8e38a5396b
  user: system:serviceaccount:llm:member
---
apiVersion: trainstack.io/v1alpha1
kind: JobLog
metadata:
  labels:
    trainstack.io/attempt: "0"
    trainstack.io/closed: "1798776699"
    trainstack.io/job: job-0de5
    trainstack.io/size: "404"
    trainstack.io/uid: 05010f7e-740a-4d8f-8583-d3354d24ae0b
  name: job-0de5-node-0-0-29wvn.node.05010f7e
  namespace: llm
spec:
  attempt: 0
  container: node
  cut: 0
  is_whole: true
  last: 1798776698148268485
  node: node-2
  pod: job-0de5-node-0-0-29wvn
  rhythm:
    beats: 2
    first: 1798776698
    last: 1798776698
  secrets:
    files: []
    variables: []
  text: eJw1jEEKgCAQAL+y7LlDlq1rb+mitJFgBRpBhH/PDt2GYZgHV3EzjoDKWDaGiHulB1upJVglxgOWdGzQNrCElM8RbsnT/teWleaOWPMA/pZpxwbwdCF+y48vl4LzUXIVTykvrjofSA==
---
apiVersion: trainstack.io/v1alpha1
kind: JobLog
metadata:
  labels:
    trainstack.io/attempt: "1"
    trainstack.io/closed: "1798776727"
    trainstack.io/job: job-0de5
    trainstack.io/size: "404"
    trainstack.io/uid: 05010f7e-740a-4d8f-8583-d3354d24ae0b
  name: job-0de5-node-0-0-2p4xn.node.05010f7e
  namespace: llm
spec:
  attempt: 1
  container: node
  cut: 0
  is_whole: true
  last: 1798776726195529228
  node: node-2
  pod: job-0de5-node-0-0-2p4xn
  rhythm:
    beats: 2
    first: 1798776726
    last: 1798776726
  secrets:
    files: []
    variables: []
  text: eJw1zEEKgCAQheGrDLN2kVLqdBY3RkbCpGAShHT3bNHu8fPxGu7BrzgDSkPWGG3kKGlSpO1IsAfmDFvJBwwCtljOOkPKLv1Y6Y67VsrCcgeXUABWH/l7/PblS/QLh7OH9jwvg5QezA==
---
apiVersion: trainstack.io/v1alpha1
kind: JobLog
metadata:
  labels:
    trainstack.io/attempt: "0"
    trainstack.io/closed: "1798776696"
    trainstack.io/job: job-0de5
    trainstack.io/size: "404"
    trainstack.io/uid: 05010f7e-740a-4d8f-8583-d3354d24ae0b
  name: job-0de5-node-0-1-hxt92.node.05010f7e
  namespace: llm
spec:
  attempt: 0
  container: node
  cut: 0
  is_whole: true
  last: 1798776695166083537
  node: node-1
  pod: job-0de5-node-0-1-hxt92
  rhythm:
    beats: 2
    first: 1798776695
    last: 1798776695
  secrets:
    files: []
    variables: []
  text: eJw1jEsKgCAUAK/yeGsXmfi0ztJGSVHwAxpBhHevFu2GYZgbgzM7roBcLVopIi24pFm8QBBcShV8qxk4Ax9bP1a4XN/KXy+SE01aSKHA1pq3ggzwMDF9z49P06KxyfVX3GM8z+Afqg==
---
apiVersion: trainstack.io/v1alpha1
kind: JobLog
metadata:
  labels:
    trainstack.io/attempt: "1"
    trainstack.io/closed: "1798776727"
    trainstack.io/job: job-0de5
    trainstack.io/size: "404"
    trainstack.io/uid: 05010f7e-740a-4d8f-8583-d3354d24ae0b
  name: job-0de5-node-0-1-nhgh7.node.05010f7e
  namespace: llm
spec:
  attempt: 1
  container: node
  cut: 0
  is_whole: true
  last: 1798776726371192189
  node: node-1
  pod: job-0de5-node-0-1-nhgh7
  rhythm:
    beats: 2
    first: 1798776726
    last: 1798776726
  secrets:
    files: []
    variables: []
  text: eJw1jEEKgCAQAL+y7LlD25abvcWLkZFgChZBiH+vDt2GYZiCm7MLToAkehRRQj0r4Za5H2BzISRYc9qBGlh9Ps4JYjLxjzvFQqQ7GjXMtzMRG8DT+vAdP75s9nYO7nhFqfUBfRseuA==
---
apiVersion: trainstack.io/v1alpha1
kind: JobTotal
metadata:
  name: after-0
  namespace: vision
  labels:
    trainstack.io/closed: "1798776861"
    trainstack.io/size: "173"
spec:
  since: 1798776861
  through: 1798776861
  spans:
  - user: system:serviceaccount:vision:member
    start: 1798776762
    end: 1798776858
    held: 440
    borrowed: 57
---
apiVersion: trainstack.io/v1alpha1
kind: Recorder
metadata:
  labels:
    trainstack.io/size: "1014"
  name: trainstack-recorder
spec:
  gaps:
  - end: 1798777476
    is_caught_up: true
    start: 1798777462
  - end: 1798778491
    is_caught_up: true
    start: 1798778486
  - end: 1798778633
    is_caught_up: true
    start: 1798778628
  - end: 1798778647
    is_caught_up: true
    start: 1798778644
  - end: 1798778662
    is_caught_up: true
    start: 1798778658
  - end: 1798778672
    is_caught_up: true
    start: 1798778668
  - end: 1798778681
    is_caught_up: true
    start: 1798778677
  - end: 1798778692
    is_caught_up: true
    start: 1798778689
  - end: 1798778703
    is_caught_up: true
    start: 1798778699
  - end: 1798778717
    is_caught_up: true
    start: 1798778713
  - end: 1798778726
    is_caught_up: true
    start: 1798778723
  - end: 1798778737
    is_caught_up: true
    start: 1798778726
  - end: 1798778993
    is_caught_up: true
    start: 1798778988
  gpu_resource: nvidia.com/gpu
  seen: 1798779003
  since: 1798776661
  versions:
    /api/v1/pods: "11497"
    /apis/trainer.kubeflow.org/v1alpha1/trainjobs: "11498"
