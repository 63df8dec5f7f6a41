"""`event.changes` with the models that a client gives other tools than its column is checked with."""

from tests.integration.clients.copilot_driver import Copilot
from tests.integration.clients.javascript_drivers import Opencode
from tests.support import file_calls
from tests.support.host_table import check
from tests.support.real_clients import Host


def check_patch(client, calls):
    client.model_name = "gpt-5.4"
    host = Host(client)
    host.file_calls = calls
    check("See what a call would change", host)


def test_a_patch_in_copilot_does_what_plugins_are_told(home, project):
    check_patch(Copilot(home, project), file_calls.copilot_patch)


def test_a_patch_in_opencode_does_what_plugins_are_told(home, project):
    check_patch(Opencode(home, project), file_calls.opencode_patch)
