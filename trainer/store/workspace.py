"""A workspace folder: where its files lie, its settings, and its rigs."""

import shutil
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
import tomlkit
from msgspec import Meta

from edge.shared.config import Broker, Section, read_config_text
from edge.shared.files import write_atomically
from firmware_protocol.errors import RigwatchError
from firmware_protocol.topics import check_rig_name
from trainer.store.database import Database
from trainer.store.journal import RigJournal, Unstored
from trainer.store.labels import LabelStore
from trainer.store.models import ModelStore
from trainer.store.samples import SampleStore
from trainer.store.unfinished import UnfinishedRepair

SETTINGS_VERSION = 1
SETTINGS = "workspace.toml"
STORE = "store.sqlite"


class Settings(Section, frozen=True):
    version: int = SETTINGS_VERSION
    max_gb: Annotated[float, Meta(gt=0)] = 20
    """Past this size the oldest unlabelled samples are deleted."""
    retrain_hours: Annotated[float, Meta(ge=0)] = 24
    """How often `serve` looks for new data to retrain on; 0 is never."""
    silent_after_s: Annotated[float, Meta(gt=0)] = 180
    """How long a rig must be offline before `serve` reports it. A Pi reboots in less."""
    own_broker: bool = True
    """Whether `init` writes the broker's configuration, or the broker is someone else's."""
    broker: Broker = Broker()


class Rig:
    """One printer's data in the workspace."""

    def __init__(self, workspace: "Workspace", name: str) -> None:
        self.workspace = workspace
        self.name = name
        self.config_path = workspace.root / "rigs" / f"{name}.toml"
        self.samples = SampleStore(workspace.database, name)
        self.labels = LabelStore(workspace.database, name)
        self.journal = RigJournal(workspace.database, name, workspace.unstored)
        self.models = ModelStore(workspace.database, name)
        self.unfinished_repair = UnfinishedRepair(workspace.root / f"{name}.repair", self.labels)


class Workspace:
    """Safe to share between threads, and to open from several processes at once."""

    def __init__(self, root: Path) -> None:
        if not (root / SETTINGS).is_file():
            raise RigwatchError(
                f"{root} is not a workspace; make one with `rigwatch init`, or give its folder "
                "with -w"
            )
        if not (root / STORE).is_file():
            raise RigwatchError(f"{root / STORE} is missing; restore it from a backup")
        self.root = root
        self.settings = _read_settings(root / SETTINGS)
        self.database = Database(root / STORE)
        self.unstored: dict[str, Unstored] = {}
        self.write_problem: str | None = None
        """Why the latest messages from the rigs could not be stored."""
        self.signing_key_path = root / "keys" / "signing.key"

    @classmethod
    def create(cls, root: Path, settings: Settings) -> "Workspace":
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (root / STORE).exists():
            Database.create(root / STORE)
        write_secret(root / SETTINGS, _to_toml(settings))
        return cls(root)

    def save(self, settings: Settings) -> None:
        if settings != self.settings:
            write_secret(self.root / SETTINGS, _to_toml(settings))
            self.settings = settings

    def signing_key(self) -> str:
        if not self.signing_key_path.exists():
            raise RigwatchError(
                f"{self.signing_key_path} is missing; restore it from a backup, or run "
                "`rigwatch init` for a new key and install the rig's config again"
            )
        try:
            return self.signing_key_path.read_text("ascii")
        except UnicodeDecodeError:
            raise RigwatchError(
                f"the signing key in {self.signing_key_path} is damaged; restore it from a backup"
            ) from None

    def rigs(self) -> list[Rig]:
        rows = self.database.rows("SELECT name FROM rigs ORDER BY name")
        return [Rig(self, name) for (name,) in rows]

    def has_rig(self, name: str) -> bool:
        return self.database.one("SELECT 1 FROM rigs WHERE name = ?", name) is not None

    def rig(self, name: str | None = None) -> Rig:
        """The rig of that name; with None, the only one."""
        if name is not None and self.has_rig(name):
            return Rig(self, name)
        rigs = self.rigs()
        if name is None and len(rigs) == 1:
            return rigs[0]
        if not rigs:
            raise RigwatchError("the workspace has no rig; add one with `rigwatch init --rig NAME`")
        names = ", ".join(rig.name for rig in rigs[:10]) + (", ..." if len(rigs) > 10 else "")
        problem = "there are several rigs" if name is None else f"there is no rig {name!r}"
        raise RigwatchError(f"{problem}; choose with --rig from {names}")

    def add_rig(self, name: str) -> Rig:
        # Each rig has a file, and some file systems ignore case.
        twin = self.database.one(
            "SELECT name FROM rigs WHERE name = ?1 COLLATE NOCASE AND name != ?1", name
        )
        if twin:
            raise RigwatchError(f"there is a rig {twin!r} already; use that spelling or a new name")
        self.database.execute("INSERT OR IGNORE INTO rigs (name) VALUES (?)", check_rig_name(name))
        return Rig(self, name)

    def back_up(self, target: Path) -> None:
        """Copy the workspace to `target` as a complete workspace, even while this one is in use."""
        if target.resolve().is_relative_to(self.root.resolve()):
            raise RigwatchError(
                f"{target} is inside the workspace; give a folder elsewhere, best on another disk"
            )
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise RigwatchError(f"{target} is not an empty folder; give a new one for the backup")
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._copy_into(target)
        except BaseException:  # Part of a backup would pass for a whole one.
            for made in target.iterdir():
                (shutil.rmtree if made.is_dir() else Path.unlink)(made)
            raise

    def _copy_into(self, target: Path) -> None:
        self.database.copy_to(target / STORE)
        for name in ("keys", "broker", "integrations"):
            if (self.root / name).is_dir():
                shutil.copytree(self.root / name, target / name)
        for config in (self.root / "rigs").glob("*.toml"):
            write_secret(target / "rigs" / config.name, config.read_text("utf-8"))
        # Last, because this file is what makes a folder a workspace.
        shutil.copy2(self.root / SETTINGS, target / SETTINGS)


def write_secret(path: Path, text: str) -> None:
    """Replace the file atomically, so that only its owner can read it at any moment."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, text.encode())


def table_of(section: Section) -> dict[str, object]:
    """TOML has no null, so a key with no value is left out."""
    return {
        key: table_of(value) if isinstance(value, Section) else value
        for key, value in msgspec.structs.asdict(section).items()
        if value is not None
    }


def _to_toml(settings: Settings) -> str:
    return tomlkit.dumps(table_of(settings))


def _read_settings(path: Path) -> Settings:
    try:
        table = tomllib.loads(read_config_text(path))
        if table.get("version", SETTINGS_VERSION) != SETTINGS_VERSION:
            raise RigwatchError(
                f"{path} has version {table['version']!r} and this rigwatch reads version "
                f"{SETTINGS_VERSION}; upgrade rigwatch"
            )
        return msgspec.convert(table, Settings)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise RigwatchError(f"{path}: {error}; docs/workspace.md lists the keys") from None
