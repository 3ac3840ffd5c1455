"""Tests two daemons and two cluster workers that share one PostgreSQL database."""

import subprocess
import threading
from collections import Counter
from contextlib import ExitStack

import httpx
import pytest
from support.daemon_process import TIMEOUT_SECONDS, DaemonProcess, wait_until
from support.document_tree import read_digests
from support.filesystem import EBBTIDE_COMMAND

from ebbtide.engine.service.runtime.app_context import AppContext

pytestmark = pytest.mark.stores("postgres")

ALL_SPACE_NAMES = {"default", "sales", "legal"}
SALES_FILE_COUNT = 1501  # including the file that the `organisation` fixture creates
SELECT_EBBTIDE_CONNECTIONS = (
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'ebbtide'"
)
TERMINATE_OTHER_CONNECTIONS = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE datname = current_database() AND pid <> pg_backend_pid()"
)


@pytest.fixture
def daemons(home_directory, store):
    with (
        DaemonProcess(home_directory, "log 0") as first_daemon,
        DaemonProcess(home_directory, "log 1") as second_daemon,
    ):
        yield [first_daemon, second_daemon]


def get_led_spaces(daemon):
    """Return the names of the spaces of which `daemon` is the leader, according to its log."""
    for entry in reversed(daemon.read_log()):
        if "spaces" in entry:
            return set(entry["spaces"])
    return set()


def is_leadership_balanced(daemons):
    first_spaces, second_spaces = map(get_led_spaces, daemons)
    return {len(first_spaces), len(second_spaces)} == {1, 2} and first_spaces.isdisjoint(second_spaces)


def assert_spaces_are_isolated(sales_client, legal_client):
    assert len(sales_client.get("documents", space="sales", action="archive", limit=2000)) == SALES_FILE_COUNT
    assert [record["action"] for record in legal_client.get("documents", space="legal")] == ["keep"]
    sales_client.get("documents", space="legal", expect=404)
    legal_client.post("approvals", {}, space="sales", expect=404)


def approve_all_sales_steps(daemon, token):
    """Wait for the plan of the space "sales", approve all its steps with `token`, and return the response."""
    steps = wait_until(lambda: daemon.http.get("/api/plan?space=sales&limit=2000").json().get("steps"))
    body = {"yes": [step["ticket"] for step in steps], "up_to": 1.0}
    return daemon.copy_with_token(token).http.post("/api/approvals?space=sales", json=body)


def kill_after_first_move(daemon, archive_directory):
    # The loop does not sleep, so that the kill arrives while most files are still to be moved.
    while not any(archive_directory.rglob("[0-9]*.txt")) and daemon.process.poll() is None:
        pass
    daemon.process.kill()


def kill_worker_during_plan(cluster):
    with subprocess.Popen([*EBBTIDE_COMMAND, "plan", "--all"], stdout=subprocess.PIPE, text=True) as plan_process:
        wait_until(lambda: "Receive client" in (cluster.directory / "log").read_text())
        cluster.workers[0].kill()
        stdout, _ = plan_process.communicate(timeout=TIMEOUT_SECONDS)
    assert len(stdout.splitlines()) == 4
    assert plan_process.returncode == 0


def test_killed_processes_lose_and_repeat_no_step(
    organisation, daemons, cluster, document_tree, cli, home_directory, postgres, store
):
    for index in range(SALES_FILE_COUNT - 1):
        document_tree.create_file(f"sales/{index % 9}/{index}.txt", age_days=400 + index / 10)
    expected_digests = read_digests(document_tree.root)
    sales_token = organisation.add_user("rob", "reviewer")
    legal_token = organisation.add_user("lee", "reviewer", "legal")
    organisation.append_settings(cluster=cluster.address)
    for daemon in daemons:
        daemon.start()
    wait_until(lambda: is_leadership_balanced(daemons))
    leader, follower = daemons if "sales" in get_led_spaces(daemons[0]) else reversed(daemons)

    # Each daemon serves every space, whether or not it is the leader.
    for daemon in daemons:
        assert_spaces_are_isolated(daemon.copy_with_token(sales_token), daemon.copy_with_token(legal_token))
    follower.post_event("posted to follower", space="sales")
    wait_until(lambda: "posted to follower" in str(follower.get("labels", space="sales", limit=2000)))

    # The follower takes over and recovers the run that was interrupted.
    kill_thread = threading.Thread(target=kill_after_first_move, args=(leader, home_directory / "Ebbtide/Archive"))
    kill_thread.start()
    with pytest.raises(httpx.TransportError):
        approve_all_sales_steps(leader, sales_token)
    kill_thread.join()
    wait_until(lambda: get_led_spaces(follower) == ALL_SPACE_NAMES)
    wait_until(lambda: any("interrupted" in entry["message"] for entry in follower.read_log()))

    kill_worker_during_plan(cluster)
    for _ in range(3):  # A file is skipped if a scan happens to have it open, so the approval is retried.
        if len(document_tree.list_files()) > 1:
            assert approve_all_sales_steps(follower, sales_token).status_code == 200

    steps = cli("history", "--json", "--space", "sales").records
    done_counts = Counter(step["id"] for step in steps if step["state"] == "done" and not step["is_directory"])
    assert set(done_counts.values()) == {1}
    assert len(done_counts) == SALES_FILE_COUNT
    assert document_tree.list_files() == {"legal/old legal.txt"}
    assert read_digests(document_tree.get_archive_path("")) | read_digests(document_tree.root) == expected_digests

    # A daemon that loses its connections gives up the leadership, and then acquires it again.
    postgres.execute_sql(TERMINATE_OTHER_CONNECTIONS, store)
    wait_until(lambda: not get_led_spaces(follower))
    wait_until(lambda: get_led_spaces(follower) == ALL_SPACE_NAMES)
    assert follower.get("status", space="sales")["archived"] == SALES_FILE_COUNT


def test_cluster_plan_matches_local_plan_after_worker_kill(
    cli, cluster, document_tree, home_directory, postgres, store
):
    def count_connections():
        return len(postgres.execute_sql(SELECT_EBBTIDE_CONNECTIONS, store))

    for space_index in range(6):
        space_name = f"s{space_index}"
        for file_index in range(5 + space_index):
            extension = ("exe", "pdf", "txt")[file_index % 3]
            document_tree.create_file(f"{space_index}/setup {file_index}.{extension}", age_days=200 * file_index)
        cli("spaces", "add", space_name)
        cli("sources", "add", "folder", document_tree / str(space_index), "--space", space_name)
    config_path = home_directory / "state/ebbtide.yaml"
    local_config = config_path.read_text()
    config_path.write_text(f"{local_config}cluster: {cluster.address}\n")

    # Both workers block on these locks, so that each is in the middle of a task when one is killed.
    space_locks = ExitStack()
    for space_name in AppContext().config_file.space_configs:
        space_locks.enter_context(AppContext().lock_space(space_name))
    command = [*EBBTIDE_COMMAND, "plan", "--all", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as plan_process:
        initial_connection_count = count_connections()
        wait_until(lambda: count_connections() >= initial_connection_count + 2)
        cluster.workers[0].kill()
        space_locks.close()
        cluster_output, _ = plan_process.communicate(timeout=TIMEOUT_SECONDS)
    assert plan_process.returncode == 0
    assert all(status["last_run"] for status in cli("status", "--json").records)

    config_path.write_text(local_config)
    assert cluster_output == cli("plan", "--all", "--json").stdout
    assert '"trash":1' in cluster_output


@pytest.mark.stores("sqlite")
def test_worker_with_other_home_directory_is_rejected(organisation, cluster, cli, tmp_path):
    cluster.add_worker(HOME=str(tmp_path))
    for worker in cluster.workers:
        worker.kill()
    organisation.append_settings(cluster=cluster.address)
    assert "a worker does not see the same" in cli("plan", "--all", expect=1).stderr
