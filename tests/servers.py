"""Real, throwaway servers on loopback, for the tests and the benchmark."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path


class NotInstalled(Exception):
    pass


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _find(program, advice, *folders):
    found = shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if found is None:
        raise NotInstalled(f"{program} is not installed; {advice}")
    return Path(found).resolve()


class Server:
    """Subclasses set `command`, and say in `probe` whether the server answers."""

    user = None

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="casstore-server-"))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self.folder)

    def avoid_root(self):
        """PostgreSQL and PgBouncer refuse to run as root."""
        if os.geteuid() == 0:
            self.user = "nobody"
            shutil.chown(self.folder, self.user)

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            options = {"stdout": output, "stderr": output, "cwd": self.folder, "user": self.user}
            self.process = subprocess.Popen(self.command, **options)
        deadline = time.monotonic() + 120
        while not self.probe():
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Postgres(Server):
    """The role `casstore` is trusted. Every other role needs its password."""

    def __init__(self, *, fsync=False):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = _find("initdb", "install PostgreSQL", *debian).parent
        super().__init__()
        self.avoid_root()
        initdb = [self.programs / "initdb", "data", "-Ucasstore", "-EUTF8", "--no-sync", "--no-locale"]
        subprocess.run(initdb, cwd=self.folder, user=self.user, check=True, capture_output=True)
        rules = "host all casstore 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self.folder / "data/pg_hba.conf").write_text(rules)
        (self.port,) = free_ports(1)
        self.url = f"postgresql://casstore@127.0.0.1:{self.port}/postgres"
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings |= {"fsync": fsync, "max_connections": 200, "deadlock_timeout": "100ms"}
        # Only a benchmark syncs. Tests abandon thousands of stores, and tidying those would slow them.
        settings |= {"autovacuum": fsync}
        self.command = [self.programs / "postgres", "-D", "data"]
        self.command += [f"--{name}={value}" for name, value in settings.items()]

    def new_url(self):
        return f"{self.url}?schema=s{os.urandom(8).hex()}"

    def connect(self, at=None):
        import psycopg

        return psycopg.connect(at or self.url, autocommit=True)

    def sql(self, statement, *parameters, at=None):
        with self.connect(at) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def lock_holders(self):
        """The server's processes that hold advisory locks, as each of a store's connections does."""
        return set(self.sql("SELECT pid FROM pg_locks WHERE locktype = 'advisory'"))

    def probe(self):
        ready = [self.programs / "pg_isready", "--quiet", "--dbname", self.url]
        return subprocess.run(ready, check=False).returncode == 0

    def kill(self):
        """Every process ends at once and writes nothing more, so the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


class PgBouncer(Server):
    def __init__(self, postgres, **settings):
        program = _find("pgbouncer", "install PgBouncer", "/usr/sbin")
        super().__init__()
        self.avoid_root()
        self._behind, (self.port,) = postgres.port, free_ports(1)
        settings |= {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": ""}
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port} user=casstore", "[pgbouncer]"]
        lines += ["auth_type = any", *(f"{name} = {value}" for name, value in settings.items())]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        self.command = [program, "pgbouncer.ini"]

    def in_front_of(self, url):
        return url.replace(f":{self._behind}/", f":{self.port}/")

    def probe(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


class Seaweed(Server):
    """An S3 server with one bucket. A client needs the variables in `environment`."""

    def __init__(self):
        program = _find("weed", "install seaweedfs from conda-forge")
        super().__init__()
        secret = os.urandom(16).hex()
        identity = {"name": "casstore", "credentials": [{"accessKey": "casstore", "secretKey": secret}]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        settings = self._ports | {"dir": ".", "ip": "127.0.0.1", "s3.config": "s3.json", "s3.port.iceberg": 0}
        settings |= {"master.peers": "none", "master.telemetry": "false", "master.volumeSizeLimitMB": 1024}
        settings |= {"volume.max": 64, "volume.minFreeSpace": "1MiB"}
        settings |= {f"{part}.localSocket": self.folder / f"{part}.sock" for part in ("filer", "s3")}
        self.command = [program, "server", "-s3", *(f"-{name}={value}" for name, value in settings.items())]
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "casstore",
            "AWS_SECRET_ACCESS_KEY": secret,
        }

    def new_url(self):
        return f"s3://casstore/{os.urandom(8).hex()}"

    def client(self, url):
        from obstore.store import S3Store

        config = {name.lower(): value for name, value in self.environment.items() if "HTTP" not in name}
        return S3Store.from_url(
            url, config=config, client_options={"allow_http": True}, retry_config={"max_retries": 0}
        )

    def objects(self, url):
        """Each object's size, by name."""
        return {found["path"]: found["size"] for found in self.client(url).list().collect()}

    def probe(self):
        from obstore.exceptions import BaseError

        bucket = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/casstore/"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError):
            opener.open(urllib.request.Request(bucket, method="POST"), timeout=5).close()
        with suppress(BaseError, OSError):
            self.client("s3://casstore").put("ready", b"x" * 4096)
            return True
        return False
