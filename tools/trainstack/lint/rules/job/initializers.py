"""What Trainer's stock initializer images make of `STORAGE_URI`."""

import re
from collections.abc import Iterator

from trainstack.documents import dig
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.rules.checks import check, jobs
from trainstack.trainer.constants import INITIALIZERS
from trainstack.workloads.model import Job, Place, Program
from trainstack.workloads.trainjob import TrainerJob

STORAGE_URI = "job/storage-uri"

_VARIABLE = "STORAGE_URI"
_STOCK_IMAGE = re.compile(r"(?:.*/)?kubeflow/trainer/(dataset|model)-initializer(?::([^@]*))?(?:@.*)?")
_KNOWN_TAGS = ("v2.1.", "v2.2.", "v2.3.")
"""Those whose source was read. Another image may know more schemes."""
_FORMS = {
    "dataset": {"hf": "hf://OWNER/NAME", "s3": "s3://BUCKET", "cache": "cache://SCHEMA/TABLE"},
    "model": {"hf": "hf://NAME", "s3": "s3://BUCKET"},
}
"""For each scheme, the least that a URI has."""


@check(jobs)
def storage_uris(job: Job) -> Iterator[Violation]:
    for program in job.programs:
        image = program.container.get("image", "")
        stock = _STOCK_IMAGE.fullmatch(image) if "-initializer" in image else None
        if stock and "command" not in program.container:
            yield from _uri(job, program, stock[1], is_known=(stock[2] or "").startswith(_KNOWN_TAGS))


def _uri(job: Job, program: Program, part: str, *, is_known: bool) -> Iterator[Violation]:
    uri = program.command.expand(program.command.variables.get(_VARIABLE, ""))
    field = ("spec", "initializer", part, "storageUri")
    takes_field = isinstance(job, TrainerJob) and program.container["name"] == INITIALIZERS[part]
    severity: Severity | None = None if is_known and not job.is_runtime else "warning"
    if uri == "" and not job.is_runtime:
        place = Place(job.manifest, field) if takes_field else program.place_of_variable(_VARIABLE)
        has_sources = "envFrom" in program.container
        message = (
            f"The {part} initializer fails without {_VARIABLE}{', unless envFrom has it' * has_sources}. "
            f"Set {'.'.join(field) if takes_field else 'that variable'}."
        )
        yield place.violation(STORAGE_URI, message, "warning" if has_sources else None)
    elif uri and (fault := _fault(uri, part)):
        is_given = takes_field and dig(job.manifest.data, *field) == uri
        place = Place(job.manifest, field) if is_given else program.place_of_variable(_VARIABLE)
        yield place.violation(STORAGE_URI, f"Trainer's {part} initializer fails on this {fault}", severity)


def _fault(uri: str, part: str) -> str | None:
    """It leaves the URI out, which may hold a password."""
    scheme, _, rest = uri.partition("://")
    forms = _FORMS[part]
    if (form := forms.get(scheme.lower())) is None:
        schemes = ", ".join(f"{each}://" for each in forms)
        return f"storageUri: it knows only {schemes}. Use one of those, or an image of your own."
    needed = form.count("/") - 1
    parts = rest.split("/")[:needed]
    return None if len(parts) == needed and all(parts) else f"storageUri: it needs {form}."
