"""Provides fixtures that run real servers on loopback: PostgreSQL, a Dask cluster, S3, SFTP and WebDAV."""

import glob
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.daemon_process import wait_until

_STORE_NAMES = ("sqlite", "postgres")
_LOOPBACK_HOST = "127.0.0.1"
_STARTUP_TIMEOUT_SECONDS = 60


def pytest_addoption(parser):
    parser.addoption(
        "--store", choices=_STORE_NAMES, default="sqlite", help="the database for tests without a `stores` marker"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "stores(*names): run the test on each of these databases (default: both)")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("stores"):
        metafunc.parametrize("store", marker.args or _STORE_NAMES, indirect=True)


def _find_free_ports(port_count):
    """Return unused ports. All of them are bound at the same time, so they are distinct."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((_LOOPBACK_HOST, 0))) for _ in range(port_count)]
        return [server_socket.getsockname()[1] for server_socket in sockets]


def _is_listening(port):
    with socket.socket() as client_socket:
        return client_socket.connect_ex((_LOOPBACK_HOST, port)) == 0


class PostgresServer:
    """A PostgreSQL server with its data and its socket in `directory`. The constructor waits until it is ready."""

    def __init__(self, bin_directory, directory):
        [self._port] = _find_free_ports(1)
        user = None
        if os.geteuid() == 0:
            user = "nobody"  # PostgreSQL refuses to run as root.
            shutil.chown(directory, user)
        process_options = {"user": user, "cwd": directory, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

        initdb_command = [bin_directory / "initdb", "-U", "ebbtide", "-E", "UTF8", "--no-sync", "data"]
        subprocess.run(initdb_command, check=True, **process_options)
        server_options = ["-D", "data", "-h", _LOOPBACK_HOST, "-p", str(self._port), "-k", directory]
        self._process = subprocess.Popen([bin_directory / "postgres", *server_options], **process_options)
        readiness_command = [bin_directory / "pg_isready", "-q", "-h", directory, "-p", str(self._port)]
        wait_until(lambda: subprocess.call(readiness_command) == 0)

    def get_url(self, database_name):
        return f"postgresql://ebbtide@{_LOOPBACK_HOST}:{self._port}/{database_name}"

    def execute_sql(self, statement, url=None):
        """Execute `statement` at `url`, or in the database `postgres`. Return its rows, or None if it is no query."""
        import psycopg

        with psycopg.connect(url or self.get_url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def shut_down(self):
        self._process.send_signal(signal.SIGQUIT)  # requests an immediate shutdown
        self._process.wait()


@pytest.fixture(scope="session")
def postgres():
    """A running `PostgresServer`. The test is skipped if PostgreSQL is not installed."""
    pytest.importorskip("psycopg")
    # Debian does not put the server's programs on the PATH.
    initdb_path = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None) or shutil.which("initdb")
    if not initdb_path:
        pytest.skip("needs the PostgreSQL server")
    with tempfile.TemporaryDirectory() as directory:
        server = PostgresServer(Path(initdb_path).resolve().parent, directory)
        yield server
        server.shut_down()


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty PostgreSQL database, which is dropped after the test."""
    from ebbtide.engine.store.postgres.connections import get_or_create_engine

    database_name = f"t{uuid.uuid4().hex}"
    postgres.execute_sql(f"CREATE DATABASE {database_name}")
    url = postgres.get_url(database_name)
    yield url
    get_or_create_engine(url).dispose()
    postgres.execute_sql(f"DROP DATABASE {database_name} (FORCE)")


@pytest.fixture(autouse=True)
def store(request, monkeypatch):
    """Select the test's database through EBBTIDE_STORE, and return its URL, or None for SQLite."""
    monkeypatch.delenv("EBBTIDE_STORE", raising=False)
    store_name = getattr(request, "param", request.config.getoption("store"))
    if store_name != "postgres":
        return None
    url = request.getfixturevalue("postgres_url")
    monkeypatch.setenv("EBBTIDE_STORE", url)
    return url


@pytest.fixture
def delete_store(request, home_directory, store):
    """A function that simulates the loss of the default space's store and of its backups."""

    def delete_store_and_backups():
        for directory_name in ("spaces", "backups"):
            shutil.rmtree(home_directory / "state" / directory_name, ignore_errors=True)
        if store:
            request.getfixturevalue("postgres").execute_sql("DROP SCHEMA IF EXISTS ebbtide_default CASCADE", store)

    return delete_store_and_backups


class DaskCluster:
    """A Dask scheduler and two single-threaded workers, which all log to the file `log` in `directory`."""

    def __init__(self, directory):
        self.directory = directory
        self._log_path = directory / "log"
        self._scheduler_path = directory / "scheduler"
        self._processes = []
        self._start_process("scheduler", "--port", "0")
        self.address = wait_until(self._read_scheduler_address, _STARTUP_TIMEOUT_SECONDS)
        self.workers = [self.add_worker() for _ in range(2)]

    def add_worker(self, **environment):
        """Start a worker with additional `environment` variables, and return its process once it has registered."""
        initial_count = self._count_registrations()
        worker = self._start_process("worker", "--nthreads", "1", "--no-nanny", **environment)
        wait_until(lambda: self._count_registrations() > initial_count, _STARTUP_TIMEOUT_SECONDS)
        return worker

    def shut_down(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _read_scheduler_address(self):
        """Return the scheduler's address, or None until the scheduler file is complete."""
        if not self._scheduler_path.exists():
            return None
        text = self._scheduler_path.read_text().strip()
        return json.loads(text)["address"] if text.endswith("}") else None

    def _count_registrations(self):
        return self._log_path.read_text().count("Registered to")

    def _start_process(self, *arguments, **environment):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", self._scheduler_path]
        command += ["--host", _LOOPBACK_HOST, "--no-dashboard", "--dashboard-address", f"{_LOOPBACK_HOST}:0"]
        with open(self._log_path, "ab") as log_file:
            process = subprocess.Popen(command, cwd=self.directory, stderr=log_file, env=os.environ | environment)
        self._processes.append(process)
        return process


@pytest.fixture
def cluster(home_directory, store, tmp_path):
    """A running `DaskCluster`. It inherits the environment that `home_directory` and `store` set."""
    pytest.importorskip("distributed")
    dask_cluster = DaskCluster(tmp_path)
    yield dask_cluster
    dask_cluster.shut_down()


def _build_seaweedfs_command(data_directory, ports_by_option):
    return [
        "weed",
        "server",
        f"-dir={data_directory}",
        f"-ip={_LOOPBACK_HOST}",
        f"-ip.bind={_LOOPBACK_HOST}",
        "-master.telemetry=false",
        "-master.peers=none",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=100",
        "-s3",
        "-s3.port.iceberg=0",
        *(f"-{option}={port}" for option, port in ports_by_option.items()),
    ]


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """An `S3FileSystem` and the process of a SeaweedFS server that has one bucket, named `bucket`."""
    s3fs = pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    port_options = [
        f"{service}.port{suffix}" for service in ("s3", "master", "volume", "filer") for suffix in ("", ".grpc")
    ]
    ports_by_option = dict(zip(port_options, _find_free_ports(len(port_options)), strict=True))
    s3_port = ports_by_option["s3.port"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{_LOOPBACK_HOST}:{s3_port}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")

    command = _build_seaweedfs_command(tmp_path, ports_by_option)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server_process:
        try:
            wait_until(lambda: _is_listening(s3_port), _STARTUP_TIMEOUT_SECONDS)
            filesystem = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
            filesystem.mkdir("bucket")
            yield filesystem, server_process
        finally:
            server_process.kill()


class RcloneServer:
    """An SFTP or WebDAV server that requires a login and serves `directory`. `url` names a vault on it."""

    def __init__(self, protocol, directory, options):
        [self.port] = _find_free_ports(1)
        self.directory = directory
        self.url = f"{protocol}://ann@{_LOOPBACK_HOST}:{self.port}/backups/my vault"
        self._command = ["rclone", "serve", protocol, directory, "--addr", f"{_LOOPBACK_HOST}:{self.port}", *options]
        self._command += ["--dir-cache-time", "0s", "--config", ""]
        self._process = None

    def start_process(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(lambda: _is_listening(self.port))

    def kill_process(self):
        self._process.kill()
        self._process.wait()


def _create_sftp_server(directory, home_directory):
    """Return a server that accepts the user's key, and whose own key is in the user's known_hosts."""
    asyncssh = pytest.importorskip("asyncssh")
    ssh_directory = home_directory / ".ssh"
    ssh_directory.mkdir()
    user_key = asyncssh.generate_private_key("ssh-ed25519")
    user_key.write_private_key(ssh_directory / "id_ed25519")
    user_key.write_public_key(ssh_directory / "authorized_keys")
    host_key = asyncssh.generate_private_key("ssh-ed25519")
    host_key.write_private_key(ssh_directory / "host_key")
    options = ["--key", ssh_directory / "host_key", "--authorized-keys", ssh_directory / "authorized_keys"]
    server = RcloneServer("sftp", directory, options)
    (ssh_directory / "known_hosts").write_text(
        f"[{_LOOPBACK_HOST}]:{server.port} {host_key.export_public_key().decode()}"
    )
    return server


def _create_webdav_server(directory, home_directory):
    pytest.importorskip("webdav4")
    netrc_path = home_directory / ".netrc"
    netrc_path.write_text(f"machine {_LOOPBACK_HOST} login ann password correct-horse\n")
    netrc_path.chmod(0o600)
    return RcloneServer("webdav", directory, ["--user", "ann", "--pass", "correct-horse"])


@pytest.fixture(params=["sftp", "webdav"])
def file_server(request, tmp_path, home_directory, monkeypatch):
    """A running `RcloneServer`, with its credentials in the home directory."""
    if not shutil.which("rclone"):
        pytest.skip("needs rclone on the PATH")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    directory = tmp_path / "server"
    directory.mkdir()
    create_server = _create_sftp_server if request.param == "sftp" else _create_webdav_server
    server = create_server(directory, home_directory)
    server.start_process()
    yield server
    server.kill_process()
