"""Every request gives a clean bundle with Trainer and the right machine, or is told what is offered."""

import itertools

import pytest

from catalog.made import FULLNODE_RUNTIMES, GPU, GPU_TOLERATION, PLAIN_RUNTIMES, make, options
from catalog.offer import (
    ACCELERATORS,
    MACHINES,
    MIXINS,
    RECIPES,
    SYSTEMS,
    TRAINERS,
    default_machine,
    mixins_of,
    on,
    systems_of,
)
from support import ROOT
from trainstack.documents import dig, read_file

INTENTS = ["training", "inference"]
ALL_SYSTEMS = ["ubuntu", "cos", "amazonlinux", "bottlerocket"]
CRITERIA = list(itertools.product([None, *SYSTEMS], [None, *ACCELERATORS], [None, *ALL_SYSTEMS]))
# An intent changes only how the driver is upgraded, so one accelerator stands for all under the second.
REQUESTS = [(*each, "training") for each in CRITERIA]
REQUESTS += [(*each, "inference") for each in CRITERIA if each[1] in (None, "h100")]


def flags(**criteria):
    return [word for name, value in criteria.items() if value for word in (f"--{name}", value)]


def is_offered(service, accelerator, os):
    if service is None or os not in [None, *systems_of(service, accelerator)]:
        return False
    if service in ("kind", "self-managed"):
        return (accelerator is None) == (service == "kind")
    return default_machine(service, accelerator) is not None


def systems_to_try(machine):
    """`test_criteria` has a default machine on every OS already."""
    systems = systems_of(machine.service, machine.accelerator)
    return systems[:1] if machine == default_machine(machine.service, machine.accelerator) else systems


def assert_stack(bundle, machine):
    """Trainer comes before the runtimes, each has its example, and the -fullnode ones take the machine."""
    order = list(bundle.releases)
    assert order.index("kubeflow-trainer") < order.index("training-runtimes")
    assert bundle.runtimes.keys() == PLAIN_RUNTIMES | (FULLNODE_RUNTIMES if machine else set())
    assert {job["spec"]["runtimeRef"]["name"] for job in bundle.examples} == bundle.runtimes.keys()
    for name in bundle.runtimes:
        assert all(GPU_TOLERATION in pod["spec"]["tolerations"] for pod in bundle.pods(name))
        limits = {GPU: machine.gpus, **machine.requests} if name in FULLNODE_RUNTIMES else None
        assert all(dig(node, "resources", "limits") == limits for node in bundle.containers(name))
    if machine:
        assert bundle.index.machine["name"] == machine.name
        assert bundle.index.machine["fabric"]["kind"] == machine.fabric
    bundle.assert_clean()


def assert_refused(cli, tmp_path, arguments, message):
    result = cli("bundle", *arguments, "-o", tmp_path / "bundle")
    assert (result.code, result.out, result.err) == (2, "", f"error: {message}\n")
    assert not (tmp_path / "bundle").exists()


def not_offered(what, criterion, given, offers):
    offer = f"It is offered with {criterion}: {', '.join(offers)}."
    return f"{what} is not offered with {criterion} '{given}'. {offer}"


def not_given(criterion, offers):
    remedy = f"Name a recipe (see `trainstack list`), or add --{criterion}: {', '.join(sorted(offers))}."
    return f"no {criterion} was given. {remedy}"


def described(service, accelerator, machine):
    return f"service={service} accelerator={accelerator} machine={machine.name.lower()}"


def refusal_of_criteria(service, accelerator, os):
    if service is None:
        return not_given("service", SYSTEMS)
    if accelerator and not is_offered(service, accelerator, None):
        services = [each for each in SYSTEMS if is_offered(each, accelerator, None)]
        return not_offered(f"accelerator={accelerator}", "service", service, services)
    systems = systems_of(service, accelerator)
    if systems != SYSTEMS[service]:
        machine = described(service, accelerator, default_machine(service, accelerator))
        return not_offered(machine, "os", os, systems)
    if os and os not in systems:
        return not_offered(f"os={os}", "service", service, [each for each in SYSTEMS if os in SYSTEMS[each]])
    return not_given("accelerator", ACCELERATORS)


def refusal_of_machine(service, accelerator, machine):
    name = machine.name.lower()
    if machine.service == "self-managed":  # It is tied to no cloud, and only requires its criteria.
        if not is_offered(service, accelerator, None):
            return refusal_of_criteria(service, accelerator, None)
        if service != machine.service:
            return not_offered(f"machine={name}", "service", service, [machine.service])
        return not_offered(f"machine={name}", "accelerator", accelerator, [machine.accelerator])
    on_clouds = [each for each in MACHINES if each.service != "self-managed"]
    listed = [each for each in on_clouds if each.service == service] or on_clouds
    lines = [
        f"--machine: the machine '{name}' doesn't go with {described(service, accelerator, machine)}."
        f" It is offered as {described(machine.service, machine.accelerator, machine)}. Offered:",
        *sorted(described(each.service, each.accelerator, each) for each in listed),
    ]
    return "\n  ".join(lines)


def test_the_walk_knows_every_value_that_the_overlays_name():
    files = sorted((ROOT / "overlays").rglob("*.yaml"))
    layers = [read_file(file)[0].data for file in files]
    named = {pair for layer in layers for pair in layer["spec"].get("criteria", {}).items()}
    walked = {
        "service": SYSTEMS,
        "accelerator": ACCELERATORS,
        "os": ALL_SYSTEMS,
        "intent": INTENTS,
        "platform": ["kubeflow"],
        "machine": [machine.name for machine in MACHINES],
    }
    assert named == {(name, value) for name, values in walked.items() for value in values}
    mixins = {layer["metadata"]["name"] for layer in layers if layer["kind"] == "RecipeMixin"}
    assert mixins == {*MIXINS, "torchtune", *(f"trainer-{version}" for version in TRAINERS)}


@pytest.mark.parametrize(("service", "accelerator", "os", "intent"), REQUESTS)
def test_criteria(cli, tmp_path, service, accelerator, os, intent):
    platform = "kubeflow" if os else None
    arguments = flags(service=service, accelerator=accelerator, os=os, intent=intent, platform=platform)
    if not is_offered(service, accelerator, os):
        assert_refused(cli, tmp_path, arguments, refusal_of_criteria(service, accelerator, os))
        return
    bundle = make(tmp_path, *arguments)
    assert_stack(bundle, default_machine(service, accelerator))
    assert bundle.index.criteria.get("os") == (os or next(iter(SYSTEMS[service]), None))
    assert bundle.index.machine["arch"] == ("arm64" if accelerator == "gb200" else "amd64")
    assert ("gpu-operator" in bundle.releases) == (service != "kind")


@pytest.mark.parametrize(
    ("machine", "os"),
    [pytest.param(m, os, id=f"{m.name}-{os}") for m in MACHINES for os in systems_to_try(m)],
)
def test_machine(tmp_path, machine, os):
    bundle = make(tmp_path, "--machine", machine.name, "--os", os)
    assert_stack(bundle, machine)
    if machine.fabric and not machine.requests:
        assert f"leave {machine.fabric} out" in bundle.notices


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_a_machine_is_refused_with_another_service_or_accelerator(cli, tmp_path, machine):
    others = [(service, machine.accelerator) for service in SYSTEMS]
    others += [(machine.service, accelerator) for accelerator in ACCELERATORS]
    for service, accelerator in others:
        if (service, accelerator) != (machine.service, machine.accelerator):
            arguments = flags(service=service, accelerator=accelerator, machine=machine.name)
            assert_refused(cli, tmp_path, arguments, refusal_of_machine(service, accelerator, machine))


@pytest.mark.parametrize("service", SYSTEMS)
@pytest.mark.parametrize("mixin", MIXINS)
def test_mixin(cli, tmp_path, mixin, service):
    release, services = MIXINS[mixin]
    if service not in services:
        refusal = not_offered(f"'{mixin}'", "service", service, services)
        assert_refused(cli, tmp_path, [*on(service), "--with", mixin], refusal)
        return
    bundle = make(tmp_path, *on(service), "--with", mixin)
    assert release in bundle.releases
    bundle.assert_clean()


@pytest.mark.parametrize("service", SYSTEMS)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_all_mixins_at_once_with_each_trainer(tmp_path, service, trainer):
    mixins = options("--with", mixins_of(service))
    bundle = make(tmp_path, *on(service), *mixins, "--trainer-version", trainer)
    assert bundle.releases["kubeflow-trainer"].version == TRAINERS[trainer]
    assert_stack(bundle, default_machine(service, "h100"))


@pytest.mark.parametrize("name", RECIPES)
def test_a_named_recipe_is_what_its_name_says(tmp_path, name):
    bundle = make(tmp_path, name)
    criteria = bundle.index.criteria
    assert name == "-".join(criteria[key] for key in ("accelerator", "service", "intent") if key in criteria)
    assert_stack(bundle, default_machine(criteria["service"], criteria.get("accelerator")))
