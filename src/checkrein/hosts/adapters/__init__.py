"""How each coding agent calls a hook. Only the standard library is used, so a denial needs nothing else to load."""

from functools import cache

from checkrein.core.errors import format_error
from checkrein.core.plugins import HOSTS, Plugin
from checkrein.hosts.adapters.base import HookAnswer, HookSettings, HostAdapter, deny_by_exit
from checkrein.hosts.adapters.tools import OUR_TOOLS

__all__ = ["HookAnswer", "HostAdapter", "adapter_for", "deny"]


def adapter_for(host: str) -> HostAdapter:
    """Raises PluginError for a host that is unknown or broken."""
    return _load(HOSTS.get(host))


@cache
def _load(plugin: Plugin) -> HostAdapter:
    adapter = plugin.load_class(HostAdapter)
    if not isinstance(getattr(adapter, "settings", None), HookSettings):
        raise plugin.error("does not define settings, as a HookSettings")
    if unknown := sorted(set(adapter.tools.values()) - set(OUR_TOOLS)):
        raise plugin.error(f'maps a tool to "{unknown[0]}", which is not one of {", ".join(OUR_TOOLS)}')
    return adapter(plugin.name)


def deny(host: str, payload: bytes, reason: str) -> HookAnswer:
    """The answer after a fault: in the host's own form or, where its adapter fails too, by the exit code."""
    try:
        return HookAnswer(*adapter_for(host).deny(payload, reason))
    except (Exception, SystemExit) as error:
        cause = format_error(error)
        return deny_by_exit(
            reason if cause in reason else f"{reason} The hook could not format its answer either: {cause}"
        )
