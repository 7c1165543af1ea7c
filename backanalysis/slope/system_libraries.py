"""What gmsh's wheel links to on Linux, even with no window. Imports nothing, so that set-up can read it."""

GMSH_PACKAGES = (
    *("libglu1-mesa", "libgl1", "libx11-6", "libxext6", "libxrender1", "libxcursor1"),
    *("libxfixes3", "libxft2", "libxinerama1", "libfontconfig1", "libgomp1"),
)
INSTALL_LINE = f"sudo apt-get install -y {' '.join(GMSH_PACKAGES)}"
