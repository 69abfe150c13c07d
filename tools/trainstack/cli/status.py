from trainstack.cli.clusters import status as command

__all__ = ["command"]
