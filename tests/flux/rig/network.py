"""A bridge in a private network namespace, and a namespace on it for each pod."""

import os
import subprocess

from support.commands import run
from support.control_plane import wait_for


class Namespace:
    """A network namespace, held by a process that ends when its input closes."""

    def __init__(self, stack):
        self.holder = stack.enter_context(
            subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        )
        ours = os.readlink("/proc/self/ns/net")
        wait_for(lambda: os.readlink(f"/proc/{self.holder.pid}/ns/net") != ours, "a network namespace")
        self.enter = ["nsenter", f"--target={self.holder.pid}", "--net"]
        self.ip("link set lo up")

    def ip(self, *commands):
        run(*self.enter, "ip", "-batch", "-", stdin="\n".join(commands) + "\n").ok()


class Network:
    def __init__(self, stack, ipv6):
        self.stack, self.ipv6 = stack, ipv6
        self.switch = Namespace(stack)
        self.switch.ip("link add pods type bridge", "link set pods up")

    def address(self, index):
        return f"fd00:77::{index + 2}" if self.ipv6 else f"10.77.0.{index + 2}"

    def plug(self, index):
        """A new namespace whose eth0 has `address(index)`."""
        pod = Namespace(self.stack)
        self.switch.ip(
            f"link add pod{index} type veth peer name eth0 netns {pod.holder.pid}",
            f"link set pod{index} master pods up",
        )
        size = "64 nodad" if self.ipv6 else "24"
        pod.ip(f"address add {self.address(index)}/{size} dev eth0", "link set eth0 up")
        return pod
