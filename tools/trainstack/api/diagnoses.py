from trainstack.api.clusters import Cause, Diagnosis, why

__all__ = ["Cause", "Diagnosis", "why"]
