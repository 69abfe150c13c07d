"""The image that a Slurm script names in --container-image, which is an option of NVIDIA's pyxis."""

import re
from collections.abc import Mapping

from trainstack.cluster.submit.script import Script
from trainstack.documents import Location, TrainstackError
from trainstack.documents.trees import grouped

_WORD = r"""(?:"[^"]*"|'[^']*'|\$\([^)]*\)|[^\s"');])*"""
_OPTION = re.compile(rf"--container-image(?:=|(?:\s|\\\n)+)({_WORD})")
_ASSIGNMENT = re.compile(rf"(?m)(?:^|[\s;])([A-Za-z_]\w*)=({_WORD})")
_DEFAULT = re.compile(r"\$\{(\w+):?=((?:[^{}]|\{[^{}]*\})*)\}")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?[-=]([^{}]*))?\}")
_REFERENCE = re.compile(r"[a-z0-9][\w.-]*(?::\d+)?(?:/[\w.-]+)*(?::\w[\w.-]*)?(?:@sha256:\w{64})?")
_REMEDY = "Name an image in a registry with --image."


def image_of(script: Script, env: Mapping[str, str]) -> str | None:
    """`env` has the job's variables."""
    commands = dict(script.commands())
    text = "\n".join(commands.get(number, "") for number in range(1, max(commands, default=0) + 1))
    named = [(found[1], text.count("\n", 0, found.start()) + 1) for found in _OPTION.finditer(text)]
    if "container-image" in script.given:
        named.append((script.given["container-image"], script.lines["container-image"]))
    values = _values(text, env)
    images = {_image(word, values, Location(script.file, line)): line for word, line in named}
    if len(images) > 1:
        cause = f"the script names {' and '.join(images)}, and a job has one image"
        raise TrainstackError(cause, Location(script.file, max(images.values())), _REMEDY)
    return next(iter(images), None)


def _values(text: str, env: Mapping[str, str]) -> dict[str, str]:
    """Of the variables that have just one, wherever the script reads them."""
    values = {**dict(_DEFAULT.findall(text)), **env}
    for name, words in grouped(_ASSIGNMENT.findall(text)).items():
        own_default = re.fullmatch(rf'"?\$\{{{name}:?[-=](.*)\}}"?', words[0])
        if len(set(words)) > 1:
            values[name] = "$?"
        else:
            values[name] = env.get(name, own_default[1]) if own_default else words[0]
    return values


def _image(word: str, values: Mapping[str, str], where: Location) -> str:
    text = word
    for _ in range(5):
        text = _VARIABLE.sub(lambda it: values.get(it[1] or it[2], it[3] or it[0]), text)[:1000]
    text = re.sub("[\"']", "", text)
    if re.search(r"\.(?:sqsh|squashfs|sif)\b|^[./~]", text):
        raise TrainstackError(f"the image {text} is a file, and Kubernetes can run none", where, _REMEDY)
    # pyxis writes [USER@]REGISTRY#IMAGE.
    reference = re.sub(r"^[^@/#]*@(?=[^#]*#)", "", text.removeprefix("docker://")).replace("#", "/")
    if not _REFERENCE.fullmatch(reference):
        raise TrainstackError(f"only running the script would tell which image {word} is", where, _REMEDY)
    return reference
