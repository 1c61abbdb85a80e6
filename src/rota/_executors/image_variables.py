"""Which of a job's variables go into its container, and which of them the runtime itself must not see."""

from collections.abc import Collection, Mapping

# Inherited from the submitter's shell, these describe the host's software, and would hide the image's.
_OF_THE_HOST = frozenset(
    """
    _ HOSTNAME OLDPWD SHELL SHLVL BASH_ENV ENV PS1 PROMPT_COMMAND DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK NOTIFY_SOCKET
    PATH CPATH CLASSPATH MANPATH INFOPATH MODULEPATH LIBRARY_PATH LOCPATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
    C_INCLUDE_PATH CPLUS_INCLUDE_PATH CC CXX FC PERL5LIB NODE_PATH R_HOME R_LIBS JAVA_HOME
    PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONSTARTUP VIRTUAL_ENV
    CUDA_HOME CUDA_PATH CUDA_ROOT ROCM_PATH MPI_HOME OPAL_PREFIX
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE
    """.split()  # noqa: SIM905  (grouped by line)
)
_OF_THE_HOST_PREFIXES = ("CONDA_", "_CONDA_", "MAMBA_", "LMOD_", "__LMOD_", "_ModuleTable", "APPTAINER", "SINGULARITY")
_STEERING = frozenset({"PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "NOTIFY_SOCKET", "DBUS_SESSION_BUS_ADDRESS"})
_STEERING_PREFIXES = ("LD_", "XDG_", "DOCKER_", "PODMAN_", "CONTAINER", "_CONTAINERS_", "STORAGE_", "LISTEN_")


def for_container(environment: Mapping[str, str], set_on_purpose: Collection[str]) -> dict[str, str]:
    """No runtime passes on a name that a shell could not use."""
    return {
        name: value
        for name, value in environment.items()
        if is_passable(name) and (name in set_on_purpose or not _is_of_the_host(name))
    }


def is_passable(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def steers_runtime(name: str) -> bool:
    """Whether Podman or Docker would itself act on the variable, and so lose sight of its containers."""
    return name in _STEERING or name.startswith(_STEERING_PREFIXES)


def _is_of_the_host(name: str) -> bool:
    return name in _OF_THE_HOST or name.startswith(_OF_THE_HOST_PREFIXES + _STEERING_PREFIXES)
