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
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install_packages(extras: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed{extras}.txt"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing backanalysis{extras} into {ENVIRONMENT}; this takes a few minutes.", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    subprocess.run(
        [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}"], cwd=ROOT, check=True
    )
    stamp.write_text(wanted)


def install_gmsh_libraries() -> None:
    if (
        not shutil.which("apt-get")
        or not subprocess.run([PYTHON, "-c", "import gmsh"], capture_output=True).returncode
    ):
        return
    libraries = runpy.run_path(str(ROOT / "backanalysis/slope/system_libraries.py"))["GMSH_PACKAGES"]
    print("Installing the system libraries that gmsh needs.", flush=True)
    apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--yes", "--no-install-recommends", *libraries], check=True)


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
        return subprocess.call([PYTHON, "-m", "pytest", "--numprocesses=2", *arguments[1:]], cwd=ROOT)
    with subprocess.Popen([PYTHON, "-m", "backanalysis", *arguments]) as command:
        try:
            return command.wait()
        except KeyboardInterrupt:
            # The command got the same Ctrl-C, and is stopping cleanly.
            return command.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
