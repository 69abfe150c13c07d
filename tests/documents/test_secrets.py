"""What is hidden in values, commands and logs, and what stays to be read."""

import pytest

from trainstack import api
from trainstack.bundle.build import outline
from trainstack.documents.secrets import Scrubber, masked, secrets_in
from trainstack.helm.static import static_objects


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("NCCL_DEBUG", "INFO", "INFO"),
        ("NCCL_IB_DISABLE", 1, 1),
        ("NCCL_DEBUG_KEY", "INFO", "***"),
        ("TORCH_HUB", "a", "***"),
        ("PIN", 1234, "***"),
        ("lower_case", "/a/b", "***"),
        ("STORAGE_URI", "s3://me:hush@bucket/a", "s3://***@bucket/a"),
        ("https_proxy", "http://me:hush@proxy:3128", "http://***@proxy:3128"),
        ("COPY", "$(OTHER)", "$(OTHER)"),
        ("ALMOST_A_COPY", "$ecret1", "***"),
        ("SWITCH", "true", "true"),
    ],
)
def test_a_variable_in_each_shape(name, value, shown):
    def shapes(value):
        return {
            "env": {name: value},
            "extraEnvVars": [
                {"name": name, "value": value},
                {"name": name, "valu": value},
                f"{name}={value}",
            ],
            "evn": [{"name": name, "value": value}],
            "command": ["mpirun", "-x", f"{name}={value}"],
        }

    assert masked(shapes(value)) == shapes(shown)


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        (
            "a.py --lr 3e-4 --model gpt2 --out /data/a --x hush",
            "a.py --lr 3e-4 --model gpt2 --out /data/a --x ***",
        ),
        ("a.py --token 12 --pin=20481123 --bf16 -v", "a.py --token *** --pin=*** --bf16 -v"),
        ("A='hu sh' NCCL_DEBUG=INFO;B=hush run", "A='***' NCCL_DEBUG=INFO;B=*** run"),
        ("tune run lr=0.1 wandb.id=hush", "tune run lr=0.1 wandb.id=***"),
        ("mysql -pHush1 && curl -u me:hush a", "mysql -p*** && curl -u *** a"),
        ("echo hush | docker login a.test", "echo *** | docker login a.test"),
        ("aws configure set aws_secret_access_key hush", "aws configure set aws_secret_access_key ***"),
        ("a.py hf_a1b2c3d4e5f6g7", "a.py ***"),
        ("get https://me:hu/s?h#@a.test/b?ref=v1&x=hush", "get https://***@a.test/b?ref=v1&x=***"),
        (
            "git clone https://a.test/b@v1 ssh://git@a.test/b",
            "git clone https://a.test/b@v1 ssh://git@a.test/b",
        ),
        ("load(size=size, name='hush')", "load(size=size, name=***"),
    ],
)
def test_a_script(script, shown):
    assert masked({"command": ["sh", "-ec", script]}) == {"command": ["sh", "-ec", shown]}


@pytest.mark.parametrize(
    ("secret", "line", "shown"),
    [
        ("hf_a1b2c3", "xhf_a1b2c3x", "x***x"),
        ("admin", "administer \x1b[1madmin\\tadmin", "administer \x1b[1m***\\t***"),
        ("4821", "step 148210 pin4821", "step 148210 pin***"),
        ("a1b2c3d4e5f6g7h8i9", "cut off: a1b2c3d4e5f6g7", "cut off: ***"),
        ("p@ss w/rd", "p%40ss%20w%2Frd cEBzcyB3L3Jk", "*** ***"),
        ("db://me:swordfish@a.test", "wrong: swordfish", "wrong: ***"),
        ("", "Authorization: Basic bWU6aHVzaA", "Authorization: ***"),
        ("", "a.py --hf-token hush --lr fast tokens=8", "a.py --hf-token *** --lr fast tokens=8"),
        ("", 'Env:[{Name:"A", Value:"hush"}]', 'Env:[{Name:"A", Value:"***"}]'),
    ],
)
def test_a_log(secret, line, shown):
    assert Scrubber([secret]).log(line) == shown


def test_our_own_words_and_the_jobs_name_stay():
    scrubber = Scrubber(["worker", "llama-tune"])
    sentence = "Each worker of llama-tune-0 has 'worker'."
    assert scrubber.sentence(sentence, "llama-tune-0") == "Each worker of llama-tune-0 has '***'."


@pytest.mark.parametrize(
    ("secret", "shown"),
    [
        ("$(DATABASE_USER_NAME):hush", "$(DATABASE***"),
        ("hush$CAPITALS!", "***"),
        ("$ADMIN!!", "***"),
        ("$Mixed_Case_Word_1", "***"),
    ],
)
def test_only_the_references_in_a_quoted_secret_stay(secret, shown):
    assert Scrubber([secret]).sentence(f"It is '{secret}'.") == f"It is '{shown}'."


@pytest.mark.parametrize("name", api.list_recipes().recipes)
def test_nothing_that_the_catalog_sets_is_hidden(name):
    """So no word of a policy or a script is taken out of a report's sentences either."""
    team = {"gpus": 8, "timeLimit": "4h", "alerts": {"webhook": {"secretName": "hook"}}}
    recipe = api.resolve(name, {"with": ["monitoring"], "teams": {"test-env": team}})
    assert api.query(recipe, ".") == api.query(recipe, ".", show_secrets=True)
    bundle = outline(recipe)
    charts = [bundle.chart(each, with_objects=True) for each in bundle.index.releases if each.path]
    objects = [each.data for chart in charts for each in static_objects(chart)]
    assert {"ClusterTrainingRuntime", "ConfigMap", "ValidatingAdmissionPolicy"} <= {
        each["kind"] for each in objects
    }
    assert secrets_in([*objects, *(chart.defaults for chart in charts)]) == []


def test_another_persons_route_may_hold_a_secret():
    spec = {"receivers": [{"webhookConfigs": [{"url": "https://example.test/hook?token=hush1234"}]}]}
    assert secrets_in({"kind": "AlertmanagerConfig", "metadata": {"name": "mine"}, "spec": spec}) == [
        "hush1234"
    ]
