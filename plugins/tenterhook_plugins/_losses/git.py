from tenterhook_plugins._git import Git, GitError

__all__ = ["Git", "GitError"]
