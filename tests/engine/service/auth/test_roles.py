"""Tests what each role and group may read and change, through the REST API and the pages."""

import httpx
import pytest
from support.filesystem import find_traces
from support.organisation import AuditEntry, format_rule_set

pytestmark = pytest.mark.stores

# These values make each request valid, so that it reaches the authorization check.
REQUIRED_QUERY_VALUES = {"id": "a", "name": "of-legal", "hold": 1}
BODIES_BY_PATH = {
    "/api/rules/deploy": {"text": "name: x"},
    "/api/holds/add": {"when": "true"},
    "/api/label": {"ids": ["a"]},
}
PAGE_PATHS = ["/", "/review", "/search", "/document/1", "/rules", "/photos", "/posts", "/history", "/rate", "/setup"]


def request_space_routes(daemon, client, space_name, method):
    """Request every route of `method` that has a `space` parameter as `client`, and return the responses by path."""
    responses = {}
    for path, operations in daemon.http.get("/openapi.json").json()["paths"].items():
        parameters = operations.get(method, {}).get("parameters", ())
        if not any(parameter["name"] == "space" for parameter in parameters):
            continue
        required_names = [parameter["name"] for parameter in parameters if parameter.get("required")]
        query = {name: REQUIRED_QUERY_VALUES[name] for name in required_names} | {"space": space_name}
        if method == "post":
            responses[path] = client.http.post(path, params=query, json=BODIES_BY_PATH.get(path, {}))
        else:
            responses[path] = client.http.get(path, params=query)
    assert len(responses) > 7
    return responses


def deploy_rule_set(client, text, expect, **body_fields):
    return client.post("rules/deploy", {"text": text, "force": True, **body_fields}, expect=expect, space="sales")


def test_space_of_another_group_appears_not_to_exist(organisation, daemon):
    token = organisation.add_user("eve", "rule-editor")
    editor = daemon.start().copy_with_token(token)
    assert editor.get("me")["spaces"] == ["sales"]
    assert editor.http.get("/metrics").status_code == 403
    for method in ("get", "post"):
        for space_name in ("legal", "legl", "default"):
            expected_body = {"detail": f"space: unknown space '{space_name}'; choose from sales"}
            for path, response in request_space_routes(daemon, editor, space_name, method).items():
                assert response.json() == expected_body, path
    assert [decision["action"] for decision in editor.get("documents", space="sales")] == ["archive"]
    assert [decision["action"] for decision in daemon.get("documents", space="legal")] == ["keep"]


def test_viewer_is_denied_every_post_route(organisation, daemon):
    token = organisation.add_user("vic", "viewer")
    viewer = daemon.start().copy_with_token(token)
    responses = request_space_routes(daemon, viewer, "sales", "post")
    statuses = {path: response.status_code for path, response in responses.items()}
    assert statuses == dict.fromkeys(responses, 403)


def test_rule_editor_changes_only_group_rule_sets(organisation, daemon, cli, write_file):
    legal_rules_path = write_file("law.yaml", format_rule_set("law", "keep", layer="legal"))
    cli("rules", "add", legal_rules_path, "--group", "sales", "--force")
    cli("rules", "add", write_file("all.yaml", "name: all\nlayer: organisation\n"), "--everyone", "--force")
    editor_token = organisation.add_user("eve", "rule-editor")
    reviewer_token = organisation.add_user("rob", "reviewer")
    daemon.start()
    editor = daemon.copy_with_token(editor_token)
    reviewer = daemon.copy_with_token(reviewer_token)

    deploy_rule_set(reviewer, format_rule_set("of-sales", "keep"), expect=403)
    deploy_rule_set(editor, format_rule_set("new", "keep", layer="legal"), expect=403)
    deploy_rule_set(editor, format_rule_set("law", "trash"), expect=403)
    deploy_rule_set(editor, format_rule_set("new", "keep", uses=["business-records"]), expect=403)
    deploy_rule_set(editor, format_rule_set("all", "keep"), expect=403)
    deploy_rule_set(editor, format_rule_set("new", "keep"), expect=422, group="legal")
    for name in ("law", "all"):
        editor.post("rules/remove", expect=403, name=name, space="sales")
    deploy_rule_set(editor, format_rule_set("of-sales", "trash"), expect=409, replaces=7)

    updated_rule_set = deploy_rule_set(editor, format_rule_set("of-sales", "trash"), expect=200, replaces=1)
    assert updated_rule_set["revision"] == 2
    new_rule_set = deploy_rule_set(editor, format_rule_set("new", "keep"), expect=200, group="sales")
    assert new_rule_set["audience"] == "group sales"
    remaining_rule_sets = editor.post("rules/remove", name="new", space="sales")
    assert {rule_set["name"] for rule_set in remaining_rule_sets} == {"law", "all", "of-sales"}

    assert AuditEntry("eve", "deploy", "rule set of-sales, revision 2") in organisation.read_audit_log()
    assert "eve" not in {entry.user for entry in organisation.read_audit_log("legal")}


def test_audit_log_names_the_user_of_each_action(organisation, daemon, document_tree):
    reviewer_token = organisation.add_user("rob", "reviewer")
    admin_token = organisation.add_user("ada", "admin")
    daemon.start()
    reviewer = daemon.copy_with_token(reviewer_token)
    admin = daemon.copy_with_token(admin_token)

    reviewer.post("holds/add", {"ids": [str(document_tree / "legal")]}, expect=422, space="sales")
    reviewer.post("holds/add", {"ids": [str(document_tree / "sales/old sales.txt")]}, space="sales")
    reviewer.post("holds/release", expect=403, hold=1, space="sales")
    admin.post("holds/release", hold=1, space="sales")
    tickets = reviewer.get_tickets(space="sales")
    assert reviewer.post("approvals", {"yes": list(tickets.values())}, space="sales")["run"] == 1

    assert organisation.read_audit_log()[-3:] == [
        AuditEntry("rob", "hold", "hold 1"),
        AuditEntry("ada", "release", "hold 1"),
        AuditEntry("rob", "apply", "run 1"),
    ]
    assert "token" not in str(reviewer.get("audit", space="sales"))
    assert "token" in str(admin.get("audit", space="sales"))


def test_reviewer_cannot_lift_a_hold_by_posting(organisation, daemon, document_tree, cli):
    token = organisation.add_user("rob", "reviewer")
    reviewer = daemon.start().copy_with_token(token)
    id_ = str(document_tree / "sales/old sales.txt")
    reviewer.post("things", [{"id": id_, "type": "invoice"}], space="sales")
    cli("hold", "add", "--when", 'type == "invoice"', "--space", "sales")

    reviewer.post("things", [{"id": id_, "type": "temporary"}], expect=403, space="sales")
    reviewer.post("events", [{"time": "2001-01-01", "resource": id_, "action": "view"}], expect=403, space="sales")
    reviewer.post_event(id_, space="sales")
    assert reviewer.get("holds", space="sales")[0]["documents"] == 1
    assert AuditEntry("rob", "post", "1 thing") in organisation.read_audit_log()


def test_reused_space_name_inherits_nothing_implicitly(organisation, cli):
    cli("plan", "--all")
    cli("users", "add", "gus", "--space", "legal")
    cli("spaces", "remove", "legal")
    assert "--with-history" in cli("spaces", "add", "legal", "--group", "sales", expect=1).stderr

    cli("spaces", "add", "legal", "--group", "sales", "--with-history")
    assert cli("users", "list", "--json").records[0]["spaces"] == []
    assert [(entry.action, entry.subject) for entry in organisation.read_audit_log()[-2:]] == [
        ("remove", "space legal"),
        ("add", "space legal, groups: sales"),
    ]


def test_token_is_stored_hashed_and_can_be_revoked(organisation, daemon, cli, home_directory):
    first_token = organisation.add_user("vic", "viewer")
    second_token = cli("users", "token", "vic").stdout.strip()
    first_token_id, _, first_token_secret = first_token.partition(".")
    cli("store", "backup", home_directory / "copy")
    assert not find_traces(home_directory, first_token_secret)

    daemon.start()
    daemon.copy_with_token(first_token[:-1] + "!").get("me", expect=401)
    cli("users", "revoke", first_token_id)
    daemon.copy_with_token(first_token).get("me", expect=401)
    daemon.copy_with_token(second_token).get("me")

    # A new user with the same name does not inherit the tokens.
    cli("users", "remove", "vic")
    organisation.add_user("vic", "admin")
    daemon.copy_with_token(second_token).get("me", expect=401)


def test_only_the_public_url_is_served_behind_a_tls_proxy(organisation, daemon):
    form = {"token": organisation.add_user("vic", "viewer")}
    organisation.append_settings(public_url="https://ebbtide.example.org")
    daemon.start()
    with httpx.Client(base_url=daemon.url, headers={"Host": "ebbtide.example.org"}, trust_env=False) as proxy:
        for origin, expected_status in (("https://ebbtide.example.org", 303), ("http://ebbtide.example.org", 403)):
            assert proxy.post("/signin", data=form, headers={"Origin": origin}).status_code == expected_status
        assert "Secure" in proxy.post("/signin", data=form).headers["set-cookie"]
        assert proxy.get("/health", headers={"Host": "other.example.org"}).status_code == 403


@pytest.mark.stores("sqlite")
def test_pages_enforce_groups_and_roles(organisation, open_tab, cli, document_tree):
    token = organisation.add_user("vic", "viewer")
    tab = open_tab()
    tab.page.goto(f"{tab.daemon.url}/signout")
    tab.page.get_by_label("Token").fill(token)
    tab.follow_button("Sign in")
    tab.wait_for_text("1 document")

    for path in PAGE_PATHS:
        page_text = tab.open_path(f"{path}?space=legal").page.inner_text("body")
        assert "unknown space" in page_text
        assert "old legal" not in page_text
        assert "of-legal" not in page_text

    tab.open_path("/search?q=old")
    tab.wait_for_text("1 document found")
    tab.open_path("/setup")
    tab.wait_for_text("role 'admin' is required")
    tab.open_path("/rules?name=of-sales")
    tab.wait_for_text("but not deploy them")
    tab.follow_link("Review")
    tab.press_key("a")
    tab.wait_for_text("role 'reviewer' is required")

    # A revocation also applies to a page that is already open.
    cli("users", "add", "vic", "--role", "reviewer")
    tab.follow_link("Review")
    cli("users", "revoke", "vic")
    tab.click_button("Approve all")
    tab.wait_for_text("has been revoked")
    assert len(document_tree.list_files()) == 2
