"""Set up everything that backanalysis needs, then run a command or the tests.

    python bootstrap.py run cases/open_pit/case.toml --out results/open-pit
    python bootstrap.py test

It needs only Python 3.11+ and pip. Packages go into .venv beside this file. On Debian and Ubuntu it also
installs the system libraries that gmsh links to, if they are missing.
"""

import hashlib
import os
import runpy
import shutil
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def quietly(*command: str | Path) -> None:
    """Installers print pages of notes, which matter only if they fail."""
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout)
        sys.exit(f"Set-up failed at: {' '.join(map(str, command))}")


def make_environment() -> None:
    # Debian and Ubuntu ship Python without ensurepip, so there the system's pip puts pip in.
    has_ensurepip = find_spec("ensurepip") is not None
    venv.create(ENVIRONMENT, with_pip=has_ensurepip)
    if not has_ensurepip:
        quietly(sys.executable, "-m", "pip", "--python", PYTHON, "install", "pip")


def install_packages(extras: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed{extras}.txt"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing backanalysis{extras} into {ENVIRONMENT}; this takes a few minutes.", flush=True)
    if not PYTHON.with_stem("pip").exists():
        make_environment()
    quietly(PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}")
    stamp.write_text(wanted)


def install_gmsh_libraries() -> None:
    if (
        not shutil.which("apt-get")
        or not subprocess.run([PYTHON, "-c", "import gmsh"], capture_output=True).returncode
    ):
        return
    libraries = runpy.run_path(str(ROOT / "backanalysis/slope/system_libraries.py"))["GMSH_PACKAGES"]
    print(f"Installing the system libraries that gmsh needs: {' '.join(libraries)}", flush=True)
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    # One stale source fails the update, and need not stop the install.
    subprocess.run([*apt, "update"], stdout=subprocess.DEVNULL)
    quietly(*apt, "install", "--yes", "--no-install-recommends", *libraries)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("backanalysis needs Python 3.11 or later.")
    testing = arguments[:1] == ["test"]
    try:
        install_packages("[test]" if testing else "")
        install_gmsh_libraries()
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"Set-up failed: {error}")
    if testing:
        os.environ["PYTHONUTF8"] = "1"
        return subprocess.call([PYTHON, "-m", "pytest", "--numprocesses=2", *arguments[1:]], cwd=ROOT)
    with subprocess.Popen([PYTHON, "-m", "backanalysis", *arguments]) as command:
        try:
            return command.wait()
        except KeyboardInterrupt:
            # The command got the same Ctrl-C, and is stopping cleanly.
            return command.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
