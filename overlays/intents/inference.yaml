# Inference: servers never finish, so a driver upgrade evicts them node by node, as the chart has it.
# Trainer and the runtimes stay, for fine-tuning and evaluation.
apiVersion: trainstack/v1alpha1
kind: RecipeMetadata
metadata:
  name: inference
spec:
  criteria: {intent: inference}
