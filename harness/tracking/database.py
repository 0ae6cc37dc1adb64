"""The store's own SQLite database. The journals hold all that we put in it, so it can be built again."""

import logging
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from harness.store.store import Store
from harness.utils.files import remove_partials, replacing

log = logging.getLogger(__name__)
LOCAL = "local"


def artifacts_uri(store: Store) -> str:
    return (store.folder / "artifacts").as_uri()


def database_path(store: Store) -> Path:
    return store.folder / "mlflow.db"


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + re.sub(r"[%?#]", lambda found: quote(found[0]), path.as_posix())


def local_database(store: Store) -> str:
    """Its URI. One that is missing or damaged is built anew, and every run is then due to be sent again."""
    path = database_path(store)
    with FileLock(store.folder / "mlflow.lock"):
        if not is_whole(store, thorough=True):
            if path.exists():
                kept = path.replace(path.with_name("mlflow.db.damaged"))
                log.warning(
                    "%s was damaged, and is built again from the runs. It has been kept as %s.", path, kept.name
                )
            for record in store.folders():
                if LOCAL in record.deliveries():
                    record.note_delivery(LOCAL, None)
            _build(path, artifacts_uri(store))
        _follow_move(path, artifacts_uri(store))
    return sqlite_uri(path)


def is_whole(store: Store, thorough: bool = False) -> bool:
    """A file that was cut shows at the first query. Only a `thorough` check reads every page."""
    if not database_path(store).exists():
        return False
    try:
        with _opened(database_path(store)) as connection:
            has_tables = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone()
            return bool(has_tables) and (not thorough or connection.execute("PRAGMA quick_check").fetchone() == ("ok",))
    except sqlite3.DatabaseError as error:
        return not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def deleted_ids(store: Store) -> set[str]:
    """The runs that were deleted in the store's own database, which is only read."""
    uri = f"{database_path(store).as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, timeout=20, uri=True)) as connection:
        return {one for (one,) in connection.execute("SELECT run_uuid FROM runs WHERE lifecycle_stage = 'deleted'")}
    return set()


def give_id(store: Store, new_run: str, held_id: str) -> None:
    """MLflow draws each run's id itself, and the user may hold the one that this run had before."""
    from mlflow.tracking._tracking_service import utils

    # MLflow remembers where each id's artifacts lie, and this process may have seen the id in another store.
    getattr(utils, "_artifact_repos_cache", {}).pop(held_id, None)
    with _opened(database_path(store)) as connection:
        ids = {"drawn": new_run, "held": held_id}
        connection.execute("UPDATE tags SET run_uuid = :held WHERE run_uuid = :drawn", ids)
        connection.execute(
            "UPDATE runs SET run_uuid = :held, artifact_uri = replace(artifact_uri, :drawn, :held) "
            "WHERE run_uuid = :drawn",
            ids,
        )


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path, timeout=20)) as connection, connection:
        yield connection


def _build(path: Path, artifacts: str) -> None:
    """It is built under another name, since a half-made MLflow database never opens again."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    logging.getLogger("alembic").setLevel(logging.WARNING)
    remove_partials(path.parent, path.name)
    with replacing(path) as partial:
        SqlAlchemyStore(sqlite_uri(partial), artifacts).engine.dispose()
    # MLflow keeps its connections for the life of the process, and they would still lead to the old file.
    if engine := getattr(SqlAlchemyStore, "_engine_map", {}).get(sqlite_uri(path)):
        engine.dispose()


def _follow_move(database: Path, artifacts: str) -> None:
    """MLflow keeps absolute paths: in a moved or copied store it would read and write the old folder."""
    with _opened(database) as connection:
        places = {place for (place,) in connection.execute("SELECT artifact_location FROM experiments")}
        for old in {found[1] for place in places if (found := re.fullmatch(r"(file:.*/artifacts)(/\d+)?", place))}:
            if old != artifacts:
                for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": old, "new": artifacts},
                    )
