# rpmbuild -tb gpu-topo-VERSION.tar.gz [--without cuda] [--without opencl] [--with slurm]
# CUDA and NVML need only their headers, under CUDA_HOME or /usr/local/cuda.
%bcond_without cuda
%bcond_without opencl
%bcond_with slurm

Name:           gpu-topo
Version:        0.3.0
Release:        1%{?dist}
Summary:        Find a node's accelerators, and put data next to them
License:        MIT
Source0:        %{name}-%{version}.tar.gz

# The command preloads a library from there.
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(expat)
BuildRequires:  pkgconfig(jansson) >= 2.11
BuildRequires:  pkgconfig(libdrm)
BuildRequires:  pkgconfig(libudev)
BuildRequires:  pkgconfig(numa)
BuildRequires:  pkgconfig(smartcols) >= 2.32
%if %{with opencl}
BuildRequires:  opencl-headers
%endif
%if %{with slurm}
BuildRequires:  slurm-devel
%endif

%description
A command that maps the accelerators, NICs, PCIe tree and NUMA nodes of a Linux
node, binds ranks to them, says what is set up wrongly, and reports the jobs that
waste their GPUs.

%package libs
Summary:        Library for pinned memory, copies and prefetch next to the right GPU

# These are opened at run time, so the dependency generator does not see them.
Recommends:     expat
Recommends:     libdrm
Recommends:     systemd-libs

%description libs
libgputopo, which opens the CUDA, NVML and OpenCL drivers at run time.

%package devel
Summary:        Headers, Fortran module and examples for libgputopo
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
What a program needs to build against libgputopo, with pkg-config or CMake.

%if %{with slurm}
%package slurm
Summary:        Slurm plugin that adds srun --gpu-topo
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description slurm
A SPANK plugin that binds each task as gpu-topo run does. It must be rebuilt
for each major release of Slurm.
%endif

%prep
%setup -q

%build
%configure --disable-silent-rules --docdir=%{_docdir}/%{name} \
    %{?with_cuda:--with-cuda --with-nvml} %{!?with_cuda:--without-cuda --without-nvml} \
    %{?with_opencl:--with-opencl} %{!?with_opencl:--without-opencl} \
    %{?with_slurm:--with-slurm} %{!?with_slurm:--without-slurm}
%make_build

%install
%make_install
rm %{buildroot}%{_libdir}/libgputopo*.la
rm -f %{buildroot}%{_libdir}/%{name}/spank-gpu-topo.la
# The system's own folders need no module.
rm -r %{buildroot}%{_datadir}/modulefiles

%check
./gpu-topo matrix --input examples/machines/dgx-a100.xml | grep NV12

%post libs -p /sbin/ldconfig
%postun libs -p /sbin/ldconfig

%files
%license LICENSE
%{_bindir}/gpu-topo
%{_datadir}/%{name}/
%dir %{_datadir}/bash-completion
%dir %{_datadir}/bash-completion/completions
%{_datadir}/bash-completion/completions/gpu-topo
%{_mandir}/man[157]/*
%{_prefix}/lib/systemd/system/gpu-topo-check.*
%{_prefix}/lib/udev/rules.d/70-gputopo.rules

%files libs
%license LICENSE
%{_libdir}/libgputopo.so.0*
%{?with_cuda:%{_libdir}/libgputopo-preload.so}

%if %{with slurm}
%files slurm
%{_libdir}/%{name}/
%{_libexecdir}/%{name}/
%endif

%files devel
%doc %{_docdir}/%{name}/
%{_includedir}/gputopo*
%{_libdir}/cmake/gputopo/
%{_libdir}/libgputopo.so
%{_libdir}/pkgconfig/gputopo.pc
%{_mandir}/man3/*
