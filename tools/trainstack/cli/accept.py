from trainstack.cli.clusters import accept as command

__all__ = ["command"]
