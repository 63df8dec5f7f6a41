"""What a coding client builds on, and what plugins can learn about their host."""

from tenterhook._events import with_editor
from tenterhook._trust import is_trusted
from tenterhook.hosts._client import Answer, ClaudeLike, Client, ExitReply, Folders, Traits
from tenterhook.hosts._find import client_named, client_names, clients, folders_of, traits_of

__all__ = [
    "Answer",
    "ClaudeLike",
    "Client",
    "ExitReply",
    "Folders",
    "Traits",
    "client_named",
    "client_names",
    "clients",
    "folders_of",
    "is_trusted",
    "traits_of",
    "with_editor",
]
