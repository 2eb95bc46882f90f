"""Issues, and the routes that merge requests have in common with them."""

from collections.abc import Sequence

from common.web import Json, Response
from gitlab import hooks, items, quick_actions, texts
from gitlab.call import ISSUE, PAGES, PROJECT, REQUEST, Call, on_items, refusal, routes
from gitlab.model import OWNER, Item

FILTERS = (
    "iids:ints labels:list author_id:int author_username assignee_id:int search in "
    "scope=all|created_by_me|assigned_to_me "
    "created_after:time created_before:time updated_after:time updated_before:time "
    f"order_by=created_at|updated_at|title sort=asc|desc {PAGES}"
)
FIELDS = "description labels:list assignee_id:int assignee_ids:ints milestone_id:int"
EDITS = "title add_labels:list remove_labels:list state_event=close|reopen discussion_locked:bool"


def listing(call: Call, among: Sequence[Item]) -> Response:
    def fits(item: Item) -> bool:
        wanted = call.params.get
        return (
            item.is_visible(call.viewer)
            and wanted("state", "all") in ("all", item.state)
            and item.iid in wanted("iids", [item.iid])
            and set(wanted("labels", [])) <= {label.name for label in item.labels}
            and wanted("author_id", item.author.id) == item.author.id
            and wanted("author_username", item.author.username).lower() == item.author.username
            and wanted("assignee_id") in (None, *(user.id for user in item.assignees))
            and wanted("search", "").lower() in f"{item.title}\n{item.description or ''}".lower()
            and (wanted("scope") != "created_by_me" or item.author is call.viewer)
            and (wanted("scope") != "assigned_to_me" or call.viewer in item.assignees)
            and wanted("created_after", item.created_at)
            <= item.created_at
            <= wanted("created_before", item.created_at)
            and wanted("updated_after", item.updated_at)
            <= item.updated_at
            <= wanted("updated_before", item.updated_at)
        )

    return call.page(
        call.ordered(list(filter(fits, among))), lambda item: call.show.item(item, in_full=False)
    )


def take_commands(call: Call) -> list[tuple[str, str]]:
    """Checks the title and the description, and takes the quick actions out of the latter."""
    title = call.params.get("title", "-").strip()
    if not title or len(title) > 255:
        raise refusal(
            400, {"title": ["is too long (maximum is 255 characters)" if title else "can't be blank"]}
        )
    if "description" not in call.params:
        return []
    if len(call.params["description"].encode()) > 1 << 20:
        raise refusal(400, {"description": ["is too long. The maximum size is 1 MiB."]})
    call.params["description"], commands = texts.extract_commands(call.params["description"])
    return commands


def announce(call: Call, item: Item, commands: list[tuple[str, str]]) -> None:
    """Finishes a new item."""
    item.description, item.updated_at = call.params.get("description"), item.created_at
    items.triage(call.lab, item, call.user, call.params)
    texts.notify(call.lab, call.user, f"{item.title}\n\n{item.description or ''}")
    hooks.item_changed(call.lab, item, call.user, "open")
    # These need an item that is already stored.
    later = ("close", "reopen", "merge", "approve", "submit_review", "title", "lock")
    quick_actions.run(call.lab, item, call.user, [command for command in commands if command[0] not in later])


def need_issues(call: Call) -> None:
    if call.project.settings["issues_access_level"] == "disabled":
        raise refusal(403)


@routes(f"GET {PROJECT}/issues", takes=f"state=opened|closed|all issue_type=issue {FILTERS}")
def issues(call: Call) -> Response:
    need_issues(call)
    return listing(call, call.project.issues)


@routes(f"POST {PROJECT}/issues", takes=f"title! confidential:bool issue_type=issue {FIELDS}")
def create(call: Call) -> Json:
    need_issues(call)
    call.need_unarchived()
    project, commands = call.project, take_commands(call)
    project.last_issue += 1
    issue = Item(project, project.last_issue, call.user, call.params["title"].strip())
    issue.confidential = call.params.get("confidential", False)
    project.issues.append(issue)
    announce(call, issue, commands)
    return call.show.item(issue)


@routes(f"GET {ISSUE}")
@routes(
    f"GET {REQUEST}",
    takes="include_diverged_commits_count:bool include_rebase_in_progress:bool render_html:bool",
)
def read(call: Call) -> Json:
    return call.show.item(call.item)


@routes(f"PUT {ISSUE}", takes=f"confidential:bool {EDITS} {FIELDS}")
def edit(call: Call) -> Json:
    if not call.params:
        raise call.invalid("at least one parameter must be provided")
    if not call.item.may_update(call.user):
        raise refusal(403)
    commands = take_commands(call)
    items.update(call.lab, call.item, call.user, call.params)
    quick_actions.run(call.lab, call.item, call.user, commands)
    return call.show.item(call.item)


@routes(f"DELETE {ISSUE}")
def delete(call: Call) -> None:
    call.need(OWNER).issues.remove(call.item)


@on_items("GET ITEM/resource_label_events", takes=PAGES)
@on_items("GET ITEM/resource_state_events", takes=PAGES)
def events(call: Call) -> Response:
    of_labels = call.request.path.endswith("label_events")
    rows = [event for event in call.item.events if bool(event.label) == of_labels]
    return call.page(rows, lambda event: call.show.event(call.item, event))
