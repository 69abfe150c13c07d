"""Names that Kueue gives a meaning to."""

KUEUE = "kueue"
"""Its chart, and its component in a recipe."""
GROUP = "kueue.x-k8s.io"
API = f"{GROUP}/v1beta2"
OLDER_API = f"{GROUP}/v1beta1"
CONFIG_GROUP = f"config.{GROUP}"
"""That of the controller's own Configuration."""
IGNORE_UNDECLARED = "IgnoreUndeclared"
"""The `quotaCheckStrategy` there that admits requests of resources which have no quota."""

QUEUE_LABEL = f"{GROUP}/queue-name"
PRIORITY_LABEL = f"{GROUP}/priority-class"
DEFAULT_QUEUE = "default"
"""The LocalQueue that takes the jobs of its namespace that name none."""

MIN_PARALLELISM = f"{GROUP}/job-min-parallelism"
"""With this annotation, a Job may be admitted with fewer pods."""
