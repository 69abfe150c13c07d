from trainstack.cli.clusters import preflight as command

__all__ = ["command"]
