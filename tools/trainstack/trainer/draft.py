"""The old names of `trainer.join`."""

from trainstack.trainer.join import Joined as Draft
from trainstack.trainer.join import RenderError

__all__ = ["Draft", "RenderError"]
