from trainstack.api.clusters import accept, accept_jobs

__all__ = ["accept", "accept_jobs"]
