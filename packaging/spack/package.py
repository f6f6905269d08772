# SPDX-License-Identifier: MIT
import os

from spack_repo.builtin.build_systems.autotools import AutotoolsPackage

from spack.package import *


class GpuTopo(AutotoolsPackage):
    """A library and a command that find a Linux node's accelerators, and put data next to them."""

    # The tarball is taken from the current folder, or from a mirror.
    url = f"file://{os.getcwd()}/gpu-topo-0.3.0.tar.gz"
    manual_download = True

    license("MIT")

    # A tarball cannot hold its own checksum: add sha256= here.
    version("0.3.0")

    variant("cuda", default=True, description="Build the CUDA and NVML back ends")
    variant("opencl", default=True, description="Build the OpenCL back end")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("expat")
    depends_on("jansson@2.11:")
    depends_on("libdrm")
    depends_on("numactl")
    depends_on("systemd")  # libudev
    depends_on("util-linux@2.32:")  # libsmartcols

    # Only their headers are used; the drivers are opened at run time.
    depends_on("cuda@11.4:", type="build", when="+cuda")
    depends_on("opencl-c-headers", type="build", when="+opencl")

    sanity_check_is_file = ["bin/gpu-topo", "include/gputopo.h"]

    @property
    def libs(self):
        return find_libraries("libgputopo", root=self.prefix, recursive=True)

    def configure_args(self):
        def headers(option, variant, package):
            if self.spec.satisfies(f"+{variant}"):
                return f"--with-{option}={self.spec[package].prefix}"
            return f"--without-{option}"

        return [
            headers("cuda", "cuda", "cuda"),
            headers("nvml", "cuda", "cuda"),
            headers("opencl", "opencl", "opencl-c-headers"),
        ]
