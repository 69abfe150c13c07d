"""The pod's scripts against a stand-in for Flux that records its calls."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support import ROOT
from support.commands import Result, read_files, run, write_files
from support.control_plane import wait_for
from support.fabric_scripts import FAILING, STAND_IN

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scripts run in Linux pods")

SCRIPTS = ROOT / "manifests/flux"
SHOW_ARGUMENTS = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
TOOLS = (
    "bash cat chmod cp cut dirname env find getconf grep ldd ln mkdir readlink rm sed setsid sh sleep sort "
    "timeout touch true"
)


def show(*names):
    return ["sh", "-c", "echo " + " ".join(f'"${{{name}-unset}}"' for name in names)]


class Pod:
    """Pod 0 of the 2-node job `sim`, in a folder that stands for its root."""

    def __init__(self, root):
        self.root, self.bin, self.state = root, root / "bin", root / "mnt/flux/run"
        self.write(
            {
                "curve/seed": "a seed for the tests",
                "proc/self/status": "Cpus_allowed_list:\t0-7\n",
                "proc/net/dev": "Inter-| Receive\n face |bytes\n    lo: 1 2\n  eth0:3 4\n   ib0: 5 6\n",
                "bin/up": "2\n",
                "bin/eventlog": "",
                "bin/modules": "sched-simple\n",
            }
        )
        (root / "mnt/flux").mkdir(parents=True)
        for tool in TOOLS.split():
            (self.bin / tool).symlink_to(shutil.which(tool))
        (self.bin / "python").symlink_to(os.path.realpath(sys.executable))
        self.program("flux", Path(__file__).with_name("stand_in.sh").read_text())
        self.name("sim-node-0-0")
        self.env = {"PET_NNODES": "2", "PET_NPROC_PER_NODE": "1", "PET_MASTER_ADDR": "sim-node-0-0.sim"}

    def write(self, files):
        write_files(self.root, files)

    def program(self, name, text):
        (self.bin / name).unlink(missing_ok=True)  # It may be a link to this machine's own.
        self.write({f"bin/{name}": text if text.startswith("#!") else f"#!/bin/sh\n{text}\n"})
        (self.bin / name).chmod(0o755)

    def name(self, host):
        self.program("uname", f"echo {host}")

    def start(self, *command, script="entrypoint.sh", **env):
        env = {"PATH": str(self.bin), "TRAINSTACK_FLUX_ROOT": str(self.root), **self.env, **env}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([self.bin / "bash", SCRIPTS / script, *command], env=env, text=True, **pipes)

    def run(self, *command, **options):
        with self.start(*command, **options) as process:
            out, err = process.communicate(timeout=120)
        return Result(process.returncode, out, err)

    def calls(self, command):
        file = self.bin / "calls"
        calls = [call.split("\0")[:-1] for call in (file.read_text() if file.exists() else "").split("\1")]
        return [call[1:] for call in calls if call[:1] == [command]]

    @property
    def config(self):
        return tomllib.loads((self.state / "config/broker.toml").read_text())

    @property
    def broker_env(self):
        return dict(
            each.split("=", 1) for each in (self.bin / "broker-environment").read_text().split("\0")[:-1]
        )

    def move_flux_to_a_view(self):
        """Leave the job's image without Flux, and lay out the view image."""
        (self.bin / "flux").rename(self.bin / "stand-in")
        self.write(
            {"opt/views/1/lib/python3.11/site-packages/cffi.py": "", "opt/software/flux/README": "flux"}
        )
        (self.root / "opt/views/1/bin").mkdir()
        (self.root / "opt/views/1/bin/flux").symlink_to(self.bin / "stand-in")
        (self.root / "opt/view").symlink_to("views/1")


@pytest.fixture
def pod(tmp_path):
    return Pod(tmp_path)


def test_scripts_pass_shellcheck(program):
    scripts = [*SCRIPTS.glob("*.sh"), *Path(__file__).parent.glob("*.sh")]
    assert SCRIPTS / "entrypoint.sh" in scripts
    subprocess.run([program("shellcheck"), *scripts], check=True)


def test_the_whole_launch(pod):
    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "CUDA_VISIBLE_DEVICES")
    result = pod.run(*show(*names), PET_NPROC_PER_NODE="2", FLUX_GPUS_PER_NODE="4").ok()
    assert result.out == "0 0 4 sim-node-0-0.sim 29500 unset\n1 1 4 sim-node-0-0.sim 29500 unset\n"
    hosts = "sim-node-0-[0-1]"
    assert pod.config == {
        "bootstrap": {
            "curve_cert": f"{pod.state}/curve.cert",
            "enable_ipv6": False,
            "default_port": 8050,
            "default_bind": "tcp://0.0.0.0:%p",
            "default_connect": "tcp://%h.sim:%p",
            "hosts": [{"host": hosts}],
        },
        "sched-fluxion-qmanager": {"queue-policy": "fcfs"},
        "exec": {"kill-timeout": "20s"},
        "resource": {"noverify": True, "config": [{"hosts": hosts, "cores": "0-7", "gpus": "0-3"}]},
    }
    (flags,) = pod.calls("run")
    assert " ".join(flags[:-3]) == (
        "-N2 --tasks-per-node=2 --env=-* -o cpu-affinity=off -o gpu-affinity=off -o exit-timeout=none"
    )
    assert (pod.state / "curve.cert").stat().st_mode & 0o777 == 0o600


def test_arguments_arrive_unchanged_and_never_reach_flux(pod, awkward_arguments):
    assert pod.run(*SHOW_ARGUMENTS, *awkward_arguments).ok().json == awkward_arguments
    assert "{{id}}" not in (pod.bin / "calls").read_text()


def test_tasks_get_the_pods_variables_and_flux_does_not_get_its_python_home(pod):
    env = {"my.setting": "a=b", "NODES": "mine", "job_command": "x\n'y' $z", "UID": "7", "MASTER_PORT": "1"}
    show_env = [sys.executable, "-E", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    seen = json.loads(pod.run(*show_env, PYTHONHOME="/nowhere", **env).ok().out)
    assert {name: seen[name] for name in env} == env
    assert (seen["PYTHONHOME"], seen["PATH"]) == ("/nowhere", f"{pod.bin}:{pod.state}/bin")
    assert "TMPDIR" not in seen
    assert "PYTHONHOME" not in pod.broker_env


@pytest.mark.parametrize(
    ("command", "code"), [(["sh", "-c", "exit 3"], 3), (["no-such-program"], 127), ([""], 127)]
)
def test_the_jobs_exit_code_is_the_pods(pod, command, code):
    result = pod.run(*command)
    assert (result.code, f"error: rank 0 exited with code {code}\n" in result.err) == (code, True)


def test_the_first_failure_gives_the_exit_code(pod):
    pod.write({"bin/eventlog": 'exception note="rank 12 exited with code 7"\n'})
    assert pod.run("sh", "-c", "exit 143").code == 7


@pytest.mark.parametrize(
    ("env", "files", "processes"),
    [
        ({"FLUX_GPUS_PER_NODE": "8"}, [], 8),
        ({"NVIDIA_VISIBLE_DEVICES": "GPU-a,GPU-b,GPU-c"}, [], 3),
        ({"NVIDIA_VISIBLE_DEVICES": "GPU-a,GPU-b,GPU-c", "CUDA_VISIBLE_DEVICES": "0,2"}, [], 2),
        ({"NVIDIA_VISIBLE_DEVICES": "GPU-a,GPU-b", "FLUX_GPUS_PER_NODE": "8"}, [], 2),
        ({"NVIDIA_VISIBLE_DEVICES": "all"}, ["nvidia3", "nvidia5", "nvidiactl", "nvidia-uvm"], 2),
        ({}, ["kfd", "dri/renderD128", "dri/card0"], 1),
    ],
)
def test_auto_is_one_process_for_each_gpu(pod, env, files, processes):
    pod.write({f"dev/{name}": "" for name in files})
    assert pod.run(*show("RANK"), PET_NPROC_PER_NODE="auto", **env).ok().out.count("\n") == processes


def test_nvidia_smi_comes_before_device_files(pod):
    pod.write({f"dev/nvidia{number}": "" for number in range(8)})
    pod.program("nvidia-smi", r"printf 'GPU 0: H100\n  MIG 1g.10gb Device 0\nGPU 1: H100\n'")
    assert pod.run(*show("RANK"), PET_NPROC_PER_NODE="auto").ok().out == "0\n1\n"


@pytest.mark.parametrize(
    ("env", "limit", "cores"),
    [
        ({}, "max 100000\n", "0-7"),
        ({}, "250000 100000\n", "0-2"),
        ({}, "50000 100000\n", "0"),
        ({"FLUX_CPUS_PER_NODE": "64"}, "max 100000\n", "0-63"),
        ({"FLUX_CPUS_PER_NODE": "1", "FLUX_PROCS_PER_NODE": "3"}, "max 100000\n", "0-2"),
    ],
)
def test_cores_follow_the_pods_cpus(pod, env, limit, cores):
    pod.write({"sys/fs/cgroup/cpu.max": limit})
    pod.run("true", **env).ok()
    assert pod.config["resource"]["config"] == [{"hosts": "sim-node-0-[0-1]", "cores": cores}]


@pytest.mark.parametrize(
    ("env", "shares"),
    [({"FLUX_GPUS_PER_NODE": "4"}, "0,1\n2,3\n"), ({"CUDA_VISIBLE_DEVICES": "5,GPU-b"}, "5\nGPU-b\n")],
)
def test_gpu_binding(pod, env, shares):
    result = pod.run(
        *show("CUDA_VISIBLE_DEVICES"), PET_NPROC_PER_NODE="2", FLUX_GPU_BINDING="per-task", **env
    )
    assert result.ok().out == shares


def test_cpu_binding_keeps_the_threads_of_a_core_together(pod):
    pod.write({"proc/self/status": "Cpus_allowed_list:\t2-3,10,11\n"})
    for cpu, siblings in {2: "2,10", 10: "2,10", 3: "3,11", 11: "3,11"}.items():
        pod.write({f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list": f"{siblings}\n"})
    pod.program("taskset", 'echo "$@"')
    assert pod.run("work", PET_NPROC_PER_NODE="2", FLUX_CPU_BINDING="per-task").ok().out == (
        "-c 2,10 work\n-c 3,11 work\n"
    )


def test_extra_options_follow_ours_and_are_not_expanded(pod):
    result = pod.run("true", FLUX_RUN_OPTIONS=" -o pmi=pmix\n--env=/* --job-name=$(id) ").ok()
    assert pod.calls("run")[0][-7:-3] == ["-o", "pmi=pmix", "--env=/*", "--job-name=$(id)"]
    assert "has no flux-pmix plugin" in result.err


def test_network_settings(pod):
    full = "sim-node-0-0.sim.team.svc.corp.example"
    pod.write({"etc/hosts": f"127.0.0.1 localhost\nfd00::5\t{full}\tsim-node-0-0\n", "bin/up": "1\n"})
    assert pod.run(*show("MASTER_ADDR"), PET_NNODES="1", FLUX_NETWORK_DEVICE="ib0").ok().out == f"{full}\n"
    bootstrap = pod.config["bootstrap"]
    assert (bootstrap["default_bind"], bootstrap["enable_ipv6"]) == ("tcp://ib0:%p", True)
    assert bootstrap["default_connect"] == "tcp://%h.sim.team.svc.corp.example:%p"


def test_a_job_without_trainer_settings_is_one_process(pod):
    pod.env = {}
    pod.write({"bin/up": "1\n"})
    assert pod.run(*show("WORLD_SIZE", "MASTER_ADDR")).ok().out == "1 sim-node-0-0\n"


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"PET_NNODES": "0"}, "PET_NNODES is '0'"),
        ({"FLUX_START_TIMEOUT": "10m"}, "FLUX_START_TIMEOUT is '10m'"),
        ({"FLUX_PROCS_PER_NODE": "a[1]"}, "must be a whole number"),
        ({"PET_NPROC_PER_NODE": "auto"}, "sees no GPU"),
        ({"FLUX_QUEUE_POLICY": "fifo"}, "one of: fcfs easy hybrid conservative"),
        ({"FLUX_NETWORK_DEVICE": "eth1"}, "one of: lo eth0 ib0"),
        ({"FLUX_RUN_OPTIONS": "pmix"}, "must hold options of 'flux run'"),
        ({"FLUX_GPU_BINDING": "per-task"}, "0 GPUs don't divide among 1"),
        (
            {"FLUX_GPU_BINDING": "per-task", "FLUX_GPUS_PER_NODE": "8", "PET_NPROC_PER_NODE": "3"},
            "8 GPUs don't",
        ),
        ({"FLUX_CPU_BINDING": "per-task", "PET_NPROC_PER_NODE": "3"}, "8 CPUs don't divide among 3"),
        ({"FLUX_CPU_BINDING": "per-task"}, "needs taskset"),
        ({"PET_MASTER_ADDR": "other-node-0-0.other"}, "not a peer of 'other-node-0-0.other'"),
    ],
)
def test_bad_settings_are_refused_before_a_broker_starts(pod, env, cause):
    result = pod.run("true", **env)
    assert (result.code, pod.calls("broker")) == (2, [])
    assert cause in result.err


def test_an_empty_seed_is_refused(pod):
    pod.write({"curve/seed": ""})
    result = pod.run("true")
    assert (result.code, "needs a key 'seed'" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("env", "modules", "warned"),
    [
        ({"FLUX_QUEUE_POLICY": "easy"}, "sched-simple", True),
        ({"FLUX_QUEUE_POLICY": "easy"}, "sched-fluxion-qmanager", False),
        ({"FLUX_VIEW_IMAGE": "rocky", "FLUX_INSTALLED_VIEW": "jammy"}, "", True),
        ({"FLUX_VIEW_IMAGE": "jammy", "FLUX_INSTALLED_VIEW": "jammy"}, "", False),
    ],
)
def test_a_setting_without_effect_is_reported(pod, env, modules, warned):
    pod.write({"bin/modules": modules})
    assert ("has no effect" in pod.run("true", **env).ok().err) == warned


def test_a_missing_worker_is_named(pod):
    pod.write({"bin/up": "1\n", "bin/down": "sim-node-0-1\n"})
    result = pod.run("true", FLUX_START_TIMEOUT="1")
    assert (result.code, pod.calls("run")) == (1, [])
    assert "sim-node-0-1 didn't join within 1 s" in result.err


def test_a_worker_gives_up_on_a_missing_lead(pod):
    pod.name("sim-node-0-1")
    pod.write({"bin/worker": "", "bin/unreachable": ""})
    result = pod.run("true", FLUX_START_TIMEOUT="1")
    assert (result.code, "couldn't join sim-node-0-0.sim within 1 s" in result.err) == (1, True)


def test_a_lead_gives_up_on_a_broker_that_starts_nothing(pod):
    pod.write({"bin/worker": ""})
    result = pod.run("true", FLUX_START_TIMEOUT="1", FLUX_STALL_TIMEOUT="1")
    assert (result.code, "the job didn't start within 2 s" in result.err) == (1, True)


def test_sigterm_reaches_the_task_and_fails_the_pod(pod):
    # Short sleeps: a long one that starts just after the signal would outlive the task, and hold its pipe.
    task = "trap 'echo saved; exit 0' TERM; echo ready; while sleep 0.1; do :; done"
    with pod.start("sh", "-c", task) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGTERM)
        assert (process.communicate(timeout=60)[0], process.returncode) == ("saved\n", 143)


def test_tasks_get_the_fabrics_settings_and_nothing_else_of_its_script(pod):
    pod.write({"nccl.sh": "echo noise; false; export NCCL_NET=fast LOCAL=$OURS; set -- other; cd /"})
    script = {"TRAINSTACK_FABRIC_SCRIPT": str(pod.root / "nccl.sh")}
    assert pod.run(*show("NCCL_NET", "LOCAL"), OURS="1", **script).ok().out == "fast 1\n"
    (pod.root / "nccl.sh").unlink()
    result = pod.run(*show("NCCL_NET"), **script).ok()
    assert (result.out, "NCCL may not use the fabric" in result.err) == ("unset\n", True)


def test_a_task_keeps_its_own_gpus_whatever_the_fabrics_script_says(pod):
    pod.write({"nccl.sh": STAND_IN})
    env = {"FLUX_GPU_BINDING": "per-task", "FLUX_GPUS_PER_NODE": "2", "PET_NPROC_PER_NODE": "2"}
    env |= {"TRAINSTACK_FABRIC_SCRIPT": str(pod.root / "nccl.sh"), "NCCL_LIB_DIR": "/lib"}
    assert pod.run(*show("FROM_FABRIC", "CUDA_VISIBLE_DEVICES"), **env).ok().out == "tuned 0\ntuned 1\n"


@pytest.mark.parametrize("script", FAILING)
def test_no_task_runs_after_the_fabrics_script_has_failed(pod, script):
    pod.write({"nccl.sh": script})
    result = pod.run("sh", "-c", "echo ran", TRAINSTACK_FABRIC_SCRIPT=str(pod.root / "nccl.sh"))
    assert (result.code, result.out, "nccl.sh failed, so NCCL would lack" in result.err) == (2, "", True)


def run_in_bash(pod, script, **env):
    """As the pod does when a job's command is `bash -c SCRIPT`."""
    pod.write({"start": 'exec bash -c "$1"'})
    return pod.run(script, script=pod.root / "start", BASH_ENV=str(SCRIPTS / "sdk.sh"), **env)


def test_the_sdks_script_runs_once_and_its_file_under_flux(pod):
    file = pod.root / "train.py"
    script = f"""echo installing; read -r -d '' SCRIPT << EOM
import os; print(os.environ["RANK"], os.environ["FLUX_JOB_ID"])
EOM
printf %s "$SCRIPT" > {file}
torchrun "{file}\""""
    assert run_in_bash(pod, script, PET_NPROC_PER_NODE="2").ok().out == "installing\n0 f1\n1 f1\n"


def test_any_other_script_keeps_the_images_torchrun_and_its_own_start_up_file(pod):
    pod.program("torchrun", 'echo "the real one, with $SET_UP"')
    pod.write({"bashrc": "export SET_UP=ours"})
    result = run_in_bash(pod, "torchrun train.py", FLUX_BASH_ENV=str(pod.root / "bashrc"))
    assert (result.ok().out, pod.calls("broker")) == ("the real one, with ours\n", [])


def test_without_a_command_the_cluster_stays_up(pod):
    with pod.start() as process:
        wait_for((pod.state / "started").exists, "the cluster")
        assert process.poll() is None
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    assert (process.returncode, pod.calls("run")) == (143, [])


def test_init_installs_the_view_and_can_run_again(pod):
    pod.move_flux_to_a_view()
    pod.run(script="init.sh").ok()
    installed = read_files(pod.root / "mnt")
    assert installed["flux-software/flux/README"] == b"flux"
    pod.run(script="init.sh").ok()
    (pod.root / "mnt/flux/installed").unlink()  # As if the first run had been killed.
    pod.run(script="init.sh").ok()
    assert read_files(pod.root / "mnt") == installed


def test_the_views_python_path_is_for_flux_alone(pod):
    pod.move_flux_to_a_view()
    pod.program("flux", "echo an image generator that is also called flux")
    pod.run(script="init.sh").ok()
    assert pod.run(*show("PYTHONPATH"), PYTHONPATH="/app").ok().out == "/app\n"
    assert pod.broker_env["PYTHONPATH"] == f"{pod.root}/mnt/flux/view/lib/python3.11/site-packages"


def test_the_images_own_flux_comes_first(pod):
    pod.move_flux_to_a_view()
    (pod.bin / "flux").symlink_to("stand-in")
    pod.run(script="init.sh").ok()
    assert f"using {pod.bin}/flux\n" in pod.run("true").ok().err


@pytest.fixture
def installed(pod):
    """A pod whose init container has run, in a view image for x86_64 with glibc 2.35."""
    pod.move_flux_to_a_view()
    pod.program("getconf", "echo glibc 2.35")
    pod.run(script="init.sh", HOSTTYPE="x86_64").ok()
    pod.write({"etc/os-release": 'NAME=Some\nPRETTY_NAME="Some Linux 1"\n'})
    pod.env |= {"HOSTTYPE": "x86_64"}
    return pod


def refusal(cause, view=None):
    return (
        f"flux-launch: error: Flux can't run in this image (Some Linux 1): {cause}. "
        "Use an image based on a newer OS with glibc, or a runtime whose viewImage fits"
        + (f": flux-view-{view}\n" if view else "\n")
    )


@pytest.mark.parametrize("getconf", ["echo glibc 2.35", "echo glibc 2.39", "echo glibc 2.41", "exit 127"])
def test_the_view_runs_unless_the_images_glibc_is_known_to_be_older(installed, getconf):
    installed.program("getconf", getconf)
    assert installed.run(*show("RANK")).ok().out == "0\n"


@pytest.mark.parametrize(
    ("glibc", "env", "cause", "view"),
    [
        ("2.34", {}, "it has glibc 2.34, and the view needs glibc 2.35", "rocky:tag-9"),
        ("2.31", {}, "it has glibc 2.31, and the view needs glibc 2.35", "ubuntu:tag-focal"),
        ("2.28", {}, "it has glibc 2.28, and the view needs glibc 2.35", "rocky:tag-8"),
        ("2.17", {}, "it has glibc 2.17, and the view needs glibc 2.35", None),
        ("2.39", {"HOSTTYPE": "aarch64"}, "it is for aarch64, and the view for x86_64", "ubuntu:arm-jammy"),
        ("", {"OSTYPE": "linux-musl"}, "it has musl", None),
    ],
)
def test_an_image_that_the_view_does_not_fit_is_told_the_remedy(installed, glibc, env, cause, view):
    installed.program("getconf", f"echo glibc {glibc}")
    result = installed.run("true", **env)
    assert (result.code, result.err, installed.calls("broker")) == (2, refusal(cause, view), [])


def test_a_flux_whose_python_fails_is_refused(installed):
    installed.program("stand-in", r"[ $1 = version ] || ! printf 'Traceback\nImportError: no cffi\n' >&2")
    result = installed.run("true")
    flux = installed.root / "mnt/flux/view/bin/flux"
    message = refusal(f"{flux} exits 1 (ImportError: no cffi)")
    assert (result.code, result.err) == (2, f"flux-launch: using {flux}\n{message}")


def test_init_copies_the_systems_libraries_but_not_glibcs_or_the_views(pod):
    pod.move_flux_to_a_view()
    pod.write({"usr/lib/libcrypt.so.1.1": "crypt", "usr/lib/libstdc++.so.6": "c++", "opt/software/m.so": ""})
    (pod.root / "usr/lib/libcrypt.so.1").symlink_to("libcrypt.so.1.1")
    found = [f"usr/lib/lib{name}" for name in ("crypt.so.1", "stdc++.so.6", "c.so.6", "m.so.6", "crypt.so.1")]
    lines = [f"\t{Path(each).name} => {pod.root / each} (0x7f00)" for each in (*found, "opt/software/m.so")]
    pod.write({"bin/needed": "\n".join(["m.so:", *lines, "\tlibgone.so.1 => not found", ""])})
    pod.program("ldd", f"cat {pod.bin}/needed; exit 1")  # As when one of the files is a script.
    pod.run(script="init.sh").ok()
    assert read_files(pod.root / "mnt/flux/lib") == {"libcrypt.so.1": b"crypt", "libstdc++.so.6": b"c++"}


def real_library():
    """This machine's libm, which needs libc."""
    libc = re.search(r"=> (\S+/)libc\.so\.6", run("ldd", shutil.which("bash")).ok().out)
    return Path(libc[1], "libm.so.6")


def test_flux_gets_only_the_libraries_that_the_image_lacks(installed):
    installed.write({"mnt/flux/lib/libm.so.6": "", "mnt/flux/lib/librare.so.1": "the view's"})
    # One that only the job's search path has would be missing from `env -i flux`.
    (installed.root / "app").mkdir()
    shutil.copy(real_library(), installed.root / "app/librare.so.1")
    installed.run("true", LD_LIBRARY_PATH=str(installed.root / "app")).ok()
    assert read_files(installed.state / "lib") == {"librare.so.1": b"the view's"}


@pytest.mark.parametrize("own", ["", "/cuda"])
def test_a_task_gets_the_libraries_that_pmi_needs_and_no_others(installed, own):
    libm = real_library().read_bytes()
    installed.write({"mnt/flux/lib/libunused.so.1": ""})
    (installed.root / "mnt/flux/lib/libq.so.6").write_bytes(libm)
    (installed.bin / "libpmi.so").write_bytes(libm.replace(b"libc.so.6", b"libq.so.6"))  # It needs libq.
    result = installed.run(*show("LD_LIBRARY_PATH"), LD_LIBRARY_PATH=own, PET_NPROC_PER_NODE="2")
    gathered = installed.state / "for-pmi"
    assert result.ok().out.split() == [":".join(filter(None, [str(installed.bin), own, str(gathered)]))] * 2
    assert read_files(gathered) == {"libq.so.6": libm}


def test_the_images_variables_reach_the_task_and_not_the_views_flux(installed):
    installed.write({"bashrc": "export LD_LIBRARY_PATH=/app"})
    env = {"LD_LIBRARY_PATH": "/app", "LD_PRELOAD": "libm.so.6", "PYTHONHOME": "/conda"}
    env |= {"PYTHONWARNINGS": "error", "BASH_ENV": str(installed.root / "bashrc")}
    assert installed.run(*show(*env), **env).ok().out.split() == list(env.values())
    seen = {name: value for name, value in installed.broker_env.items() if name in env}
    assert seen == {"LD_LIBRARY_PATH": f"{installed.state}/lib"}


@pytest.mark.parametrize(("env", "first"), [([], ""), (["LD_LIBRARY_PATH=/cuda"], "/cuda:")])
def test_the_flux_command_needs_no_variables_and_keeps_a_callers_libraries_first(installed, env, first):
    """`flux run` in an interactive cluster hands its own variables to the job."""
    installed.run("true").ok()
    assert list((installed.state / "lib").iterdir()) == []
    installed.program("stand-in", 'echo "$HOME $LD_LIBRARY_PATH"')
    installed.write({"bashrc": "echo a banner"})
    result = run("env", "-i", f"BASH_ENV={installed.root}/bashrc", *env, installed.state / "bin/flux")
    assert result.ok().out == f"/ {first}{installed.state}/lib\n"


def test_no_flux_anywhere(pod):
    (pod.bin / "flux").unlink()
    assert "must bring its own Flux" in pod.run(script="init.sh").ok().err
    result = pod.run("true")
    assert (result.code, "found no Flux" in result.err) == (2, True)
