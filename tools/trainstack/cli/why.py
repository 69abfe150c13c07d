from trainstack.cli.clusters import why as command

__all__ = ["command"]
