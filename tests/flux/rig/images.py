"""The stand-in for a flux-view image."""

from pathlib import Path


def view_image(folder, packages):
    """Lay out Flux installs as Spack does: a view of links into /opt/software. Returns (mounts, links)."""
    software, view = folder / "software", folder / "views/._view/0a1b2c"
    software.mkdir(parents=True)
    for number, prefix in enumerate(packages):
        (software / f"package-{number}").symlink_to(prefix)
        for pattern in ("bin/flux", "etc/flux/**/*", "lib*/flux/**/*.so", "libexec/flux/modprobe/**/*"):
            for file in filter(Path.is_file, prefix.glob(pattern)):
                link = view / file.relative_to(prefix)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(f"/opt/software/package-{number}/{file.relative_to(prefix)}")
    (folder / "views/view").symlink_to("/opt/views/._view/0a1b2c")
    mounts = {"/opt/software": (str(software), True), "/opt/views": (str(folder / "views"), True)}
    return mounts, {"/opt/view": "/opt/views/view"}
