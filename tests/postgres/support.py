from contextlib import contextmanager


def schema_of(location):
    return location.rpartition("=")[2]


def connections(postgres, location, select="pid"):
    """Those of the stores that were opened by the `named` fixture's URL."""
    statement = f"SELECT {select} FROM pg_stat_activity WHERE application_name = %s"
    return postgres.sql(statement, schema_of(location))


def waiting(postgres):
    """How many connections wait for a lock."""
    return len(postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))


@contextmanager
def blocked_writes(postgres, location):
    """Each write stops at its commit, with all its locks held."""
    with postgres.connect() as outsider, outsider.transaction():
        outsider.execute(f"LOCK {schema_of(location)}.commits")
        yield
