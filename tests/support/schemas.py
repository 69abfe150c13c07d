"""Trainer's schemas as a cluster has them that runs no webhook."""

from trainstack.kube.custom import Operator
from trainstack.kube.schemas import SchemaSet
from trainstack.trainer.schemas import kinds
from trainstack.trainer.versions import VERSIONS

RUN_VERSIONS = [version for version in VERSIONS if version.row.has_run]


def without_webhooks(version):
    return SchemaSet(operator=Operator(kinds(version)))
