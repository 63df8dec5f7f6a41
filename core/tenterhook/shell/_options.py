from tenterhook.shell._invocations import VALUE_OPTIONS as VALUED

__all__ = ["VALUED"]
