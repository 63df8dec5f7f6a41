"""What a coding client builds on, and what plugins can learn about their host.

Nothing here imports pluggy: a client must be able to answer when no plugin can load.
"""

from tenterhook.hosts._client import Answer, ClaudeLike, Client, Folders, Traits
from tenterhook.hosts._find import client_named, client_names, clients, folders_of, traits_of

__all__ = [
    "Answer",
    "ClaudeLike",
    "Client",
    "Folders",
    "Traits",
    "client_named",
    "client_names",
    "clients",
    "folders_of",
    "traits_of",
]
